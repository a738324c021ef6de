"""Verifies real suspects against a record, and prints a table row for each.

    python benchmarks/suspects.py RECORD --served MODEL_FOLDER [--quant Q8_0 Q4_0]
    python benchmarks/suspects.py RECORD --local SUSPECT...

--served runs serve_gguf.sh, whose header says what it needs.
"""

import argparse
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from undermark import verify

PORT = 8731
SLOTS = 96
"""conda-forge's llama.cpp is several times faster once a batch has 32 rows or more."""


@contextmanager
def served(folder, quant):
    command = [Path(__file__).with_name("serve_gguf.sh"), folder, quant, str(PORT)]
    command += ["--parallel", str(SLOTS), "--ctx-size", str(256 * SLOTS)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not healthy():
                if server.poll() is not None:
                    raise SystemExit("the server did not start; run serve_gguf.sh to see why")
                time.sleep(1)
            yield f"http://127.0.0.1:{PORT}/v1"
        finally:
            server.terminate()


def healthy():
    try:
        return urlopen(f"http://127.0.0.1:{PORT}/health").status == 200
    except OSError:
        return False


def row(labels, suspect, record, **options):
    started = time.monotonic()
    result = verify(suspect, record, **options)
    z = ", ".join(f"{each.kind} {each.z:.1f}" for each in result.marks if each.z is not None)
    cells = [*labels, result.verdict, result.p_text, result.queries, z, result.reason or ""]
    cells.append(f"{time.monotonic() - started:.0f} s, {result.failures} failures")
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record")
    parser.add_argument("--served", metavar="MODEL_FOLDER")
    parser.add_argument("--quant", nargs="+", default=["Q8_0", "Q4_0"])
    parser.add_argument("--api", nargs="+", default=["completions", "chat"])
    parser.add_argument("--local", nargs="+", default=[], metavar="SUSPECT")
    arguments = parser.parse_args()
    for suspect in arguments.local:
        row([suspect], suspect, arguments.record)
    for quant in arguments.quant if arguments.served else []:
        with served(arguments.served, quant) as url:
            for api in arguments.api:
                for temperature in (0, 1):
                    options = {"model": "any", "api": api, "temperature": temperature}
                    row([quant, api, temperature], url, arguments.record, timeout=300, **options)


if __name__ == "__main__":
    main()
