"""Times every command, and its Python call, on a small and a large input beside a baseline.

    python benchmarks/commands [WORD...]     (only the commands whose names hold a word)

It needs no download: the model is a random one with two layers. All times are CPU time.
"""

import io
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from tempfile import TemporaryDirectory

import model_jobs
import source_jobs
import text_jobs

from undermark.cli import main
from undermark.testing import save_tiny_model

# A child's peak memory starts at its parent's, so a small process starts the one to be measured.
LAUNCHER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss, os.waitstatus_to_exitcode(status))
"""
MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10
VERDICTS = (0, 1, 3)
# As the installed command starts.
UNDERMARK = ("-c", "from undermark.cli import main; raise SystemExit(main())")


def process(*arguments):
    """A Python process's seconds and peak megabytes."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds, peak, status = map(float, done.stdout.split())
    if status not in VERDICTS or "Traceback" in done.stderr:
        raise SystemExit(f"{shlex.join(arguments)}\n{done.stderr}")
    return seconds, peak / MEGABYTE


def call(work):
    started = time.process_time()
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        work()
    return (time.process_time() - started,)


def least(measure, *arguments):
    """The best of up to five runs, and of as few as fit in a second and a half."""
    runs = []
    while len(runs) < 5 and sum(each[0] for each in runs) < 1.5:
        shutil.rmtree("out", ignore_errors=True)
        runs.append(measure(*arguments))
    return min(runs)


def in_this_process(words):
    assert main(words) in VERDICTS, words


def starts():
    lines = ("--help", "plugins", "spt list")
    commands = [("-c", "pass"), *((*UNDERMARK, *line.split()) for line in lines)]
    # In turns, so that a busy spell slows all alike.
    rounds = [[process(*each)[0] for each in commands] for _ in range(20)]
    bare, *ours = map(min, zip(*rounds, strict=True))
    print(f"| Command | ms | Times a bare interpreter's {bare * 1e3:.1f} ms |\n|---|---|---|")
    for line, seconds in zip(lines, ours, strict=True):
        print(f"| `{line}` | {seconds * 1e3:.0f} | {seconds / bare:.1f} |")
    print()


def row(name, job):
    words = shlex.split(job.line)
    command, peak = least(process, *UNDERMARK, *words)
    (ours,) = least(call, job.call or partial(in_this_process, words))
    theirs = least(call, job.baseline)[0] * job.baseline_scale
    times = (f"{each:.2g}" if each < 10 else f"{each:.0f}" for each in (command, ours, theirs))
    cells = (f"`{name}`", job.size, f"{peak:.0f}", *times, f"{theirs / ours:.2f}")
    print("|", " | ".join(cells), "|", flush=True)


def run(wanted):
    # An installed package has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if not wanted or "start" in wanted:
        starts()
    call(partial(save_tiny_model, "base", markable=True))
    print(
        "| Command | Input | Peak MB | Command, s | Python, s | Baseline, s | Baseline / Python |"
    )
    print("|---" * 7 + "|")
    for name, jobs in (source_jobs.JOBS | model_jobs.JOBS | text_jobs.JOBS).items():
        if not wanted or any(word in name for word in wanted):
            for job in jobs():
                row(name, job)


with TemporaryDirectory(prefix="undermark-") as scratch, chdir(scratch):
    run(sys.argv[1:])
