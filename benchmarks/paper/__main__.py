"""Reproduces CodeGenGuard's tables and figures, with the paper's own figures beside ours.

    python benchmarks/paper OUT table-2 figure-7 ...

Marked models stay in OUT, where other tables use them. An interrupted run resumes.
"""

import argparse
import inspect
import sysconfig
import tomllib
from pathlib import Path

import embedding
import robustness
import shadow
from lab import Lab

TABLES = {
    name.replace("_", "-"): function
    for module in (embedding, robustness, shadow)
    for name, function in inspect.getmembers(module, inspect.isgeneratorfunction)
}
SPTS = ["print-flush", "range-zero", "list-init", "dict-init"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("tables", nargs="+", choices=sorted(TABLES))
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
parser.add_argument("--corpus", nargs="+", default=[sysconfig.get_path("stdlib")])
parser.add_argument("--thief-corpus", nargs="+", help="by default the same")
parser.add_argument("--spts", nargs="+", choices=SPTS, default=SPTS)
parser.add_argument("--attack-tokens", type=int, default=16_000, help="for attacks that train")
parser.add_argument("--set", action="append", default=[], help="for every embed; use a new OUT")
arguments = parser.parse_args()

published = tomllib.loads(Path(__file__).with_name("published.toml").read_text("utf-8"))
for name in arguments.tables:
    print(f"\n{name}\n")
    for number, row in enumerate(TABLES[name](Lab(arguments), published.get(name))):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
        if not number:
            print("|---" * len(row) + "|")
