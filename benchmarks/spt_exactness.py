"""Rewrites real code with every SPT, in each direction, and runs that code's own tests.

python benchmarks/spt_exactness.py stdlib
python benchmarks/spt_exactness.py humaneval FILE.jsonl...
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from undermark.code.execution import run_programs
from undermark.code.rewriting import rewrite_all
from undermark.code.source import Source
from undermark.code.tasks import read_tasks
from undermark.code.trees import Rewriter
from undermark.registry import LANGUAGES, SPTS

STDLIB = Path(os.__file__).parent
MODULES = [
    *("email", "json", "html", "tomllib", "argparse", "optparse", "configparser", "difflib"),
    *("pprint", "textwrap", "fractions", "ipaddress", "calendar", "csv", "plistlib", "dis"),
]
TESTS = [f"test.test_{name}" for name in (*MODULES, "htmlparser")]


def stdlib(spts):
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        original = Path(scratch, "original")
        original.mkdir()
        for name in MODULES:
            if (STDLIB / name).is_dir():
                shutil.copytree(STDLIB / name, original / name, ignore=lambda *_: ["__pycache__"])
            else:
                shutil.copy(STDLIB / f"{name}.py", original)
        for label, reverse in (("marked", False), ("reversed", True)):
            out = Path(scratch, label)
            summary = Rewriter(spts, reverse).tree([original], out)
            where = python(out, "-c", "import email; print(email.__file__)").stdout
            assert where.startswith(str(out)), "the tests would run on the installed library"
            result = python(out, "-m", "unittest", *TESTS)
            passed &= result.returncode == 0
            print(f"{label}: {summary.sites.total()} sites in {summary.changed} files")
            print(" ", dict(summary.sites))
            print(" ", *re.findall(r"(?m)^(?:Ran|OK|FAIL|ERROR).*", result.stderr), sep="\n  ")
    return passed


def python(folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def humaneval(spts, path):
    """Only the solutions are rewritten. Their tests stay as published."""
    tasks = read_tasks(path)
    language = LANGUAGES.get(tasks[0].language)
    passed = True
    for label, reverse in (("marked", False), ("reversed", True)):
        before, after, sites = [], [], 0
        for task in tasks:
            solution = task.prompt + task.reference
            result = rewrite_all(Source(solution.encode(), language), spts, reverse=reverse)
            if result.sites:
                sites += result.sites.total()
                before.append(f"{solution}\n\n{task.tests}")
                after.append(f"{result.data.decode()}\n\n{task.tests}")
        results = run_programs(language.name, before + after, seconds=60) if before else []
        old, new = results[: len(before)], results[len(before) :]
        passed &= old == new
        print(
            f"{language.name}, {label}: {sites} sites in {len(before)} of {len(tasks)} solutions; "
            f"{sum(old)} of those pass before, {sum(new)} after"
        )
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["stdlib", "humaneval"])
    parser.add_argument("files", nargs="*")
    arguments = parser.parse_args()
    every = list(SPTS.all().values())
    if arguments.what == "stdlib":
        sys.exit(not stdlib(every))
    sys.exit(sum(not humaneval(every, path) for path in arguments.files))
