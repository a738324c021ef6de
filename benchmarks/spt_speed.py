"""Times all Python SPTs against a bare tree-sitter parse and LibCST, and checks linear growth.

python benchmarks/spt_speed.py [FOLDER]     (default: the standard library, less its tests)
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import libcst

from undermark.code.rewriting import rewrite_all, syntax_error
from undermark.code.source import Source
from undermark.registry import LANGUAGES, SPTS

UNITS = {
    "python": (
        "import sys\n",
        "def f#(a):\n    v# = #\n    b = []\n    print('%d' % v#, sys.argv, range(len(a)))\n",
        "",
    ),
    "java": (
        "class A {\n",
        'int f#(String v#) { return v#.split(",").length + v#.indexOf("a"); }\n',
        "}\n",
    ),
    "javascript": ("", "const v# = [#]; v#.slice(v#.indexOf(1)); JSON.stringify(v#);\n", ""),
}


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def rewrite(data, language):
    source = Source(data, LANGUAGES.get(language))
    return 0 if syntax_error(source) else rewrite_all(source, [*SPTS.all().values()]).sites.total()


def command_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "undermark", "spt", "apply", *arguments, "--spt", "python/*"]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def ratios(folder):
    python = LANGUAGES.get("python")
    skipped = {"test", "tests", "site-packages", "idle_test"}
    paths = sorted(
        p for p in folder.rglob("*.py") if skipped.isdisjoint(p.relative_to(folder).parts)
    )
    files = [path.read_bytes() for path in paths]
    size = sum(map(len, files)) / 1e6
    parse = seconds(lambda: [python.parse(data) and None for data in files])
    counts = []
    ours = seconds(lambda: counts.append(sum(rewrite(data, "python") for data in files)))
    print(f"{len(files)} files, {size:.1f} MB, {counts[0]} sites")
    print(f"tree-sitter parse {size / parse:.1f} MB/s")
    print(f"all Python SPTs   {size / ours:.1f} MB/s, {ours / parse:.2f} times the parse")
    with tempfile.TemporaryDirectory() as scratch:
        for path in paths:
            copy = Path(scratch, "in", path.relative_to(folder))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        whole = min(command_seconds(f"{scratch}/in", "--out", f"{scratch}/{n}") for n in range(3))
    print(f"spt apply         {size / whole:.1f} MB/s, {whole / parse:.2f} times the parse")
    sys.setrecursionlimit(20000)  # LibCST recurses into each of a run of joined strings
    theirs = seconds(lambda: [len(libcst.parse_module(data).code) for data in files], repeats=1)
    print(f"LibCST            {size / theirs:.2f} MB/s, {theirs / ours:.1f} times as slow as ours")


def growth():
    for language, (head, unit, tail) in UNITS.items():
        times = []
        for count in (1000, 10000):
            data = (head + "".join(unit.replace("#", str(n)) for n in range(count)) + tail).encode()
            assert rewrite(data, language) >= 2 * count
            times.append(seconds(lambda data=data, name=language: rewrite(data, name), repeats=2))
        print(
            f"{language}: 10 times the size and sites takes {times[1] / times[0]:.1f} times as long"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(os.__file__).parent)
    ratios(parser.parse_args().folder)
    growth()
