#!/usr/bin/env bash
# Serve a saved SmolLM2 folder as a quantised GGUF file, with llama.cpp, on loopback.
#
#     micromamba create -y -p ./llama -c conda-forge 'llama.cpp=*=cpu*'
#     pip install gguf
#     LLAMA=./llama benchmarks/serve_gguf.sh MODEL_FOLDER QUANT PORT [llama-server options]
#
# QUANT is a type that llama-quantize knows: Q8_0 for 8 bits, Q4_0 for 4. (Q4_K_M would store most
# of SmolLM2-135M at 5 bits or more, as its width is no multiple of 256.) The endpoint is
# http://127.0.0.1:PORT/v1, under any model name. Stop it with Ctrl-C or by killing this script.
set -euo pipefail

if (($# < 3)); then
    echo "usage: [LLAMA=PREFIX] [PYTHON=PATH] [THREADS=N] $0 MODEL_FOLDER QUANT PORT [OPTION...]" >&2
    exit 2
fi
folder=$1 quant=$2 port=$3
shift 3
bin=${LLAMA:+$LLAMA/bin/}
threads=${THREADS:-$(nproc)}

work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server" 2>/dev/null || true; rm -rf "$work"' EXIT

"${PYTHON:-python}" "$(dirname "$0")/to_gguf.py" "$folder" "$work/f16.gguf"
"${bin}llama-quantize" "$work/f16.gguf" "$work/model.gguf" "$quant" "$threads" >"$work/log" 2>&1 ||
    { tail "$work/log" >&2; exit 1; }
"${bin}llama-server" --model "$work/model.gguf" --host 127.0.0.1 --port "$port" \
    --threads "$threads" --parallel 4 --ctx-size 8192 --cache-ram 0 "$@" &
server=$!
wait "$server"
