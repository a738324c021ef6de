"""Peak memory and speed of reading a corpus of 100 MB and of 1 GB, in each format.

    python benchmarks/corpus_memory.py [--megabytes 100 1000]

The corpora are the standard library's files, numbered and repeated, in a temporary folder.
"""

import argparse
import gzip
import json
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow
from pyarrow import parquet

from undermark.code.corpus import read_corpus

# ru_maxrss would start from this process's own size.
READER = """
import re, sys, time
from undermark.code.corpus import read_corpus
size = sum(len(source.data) for source in read_corpus(sys.argv[1])) / 1e6
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
print(f"read {size:5.0f} MB, peak {peak:4.0f} MB, {size / time.process_time():4.0f} MB/s")
"""


def rows(megabytes: int) -> Iterator[dict[str, str]]:
    texts = [each.data.decode() for each in islice(read_corpus(sysconfig.get_path("stdlib")), 500)]
    size = 0
    for number, text in enumerate(cycle(texts)):
        if size >= megabytes * 10**6:
            return
        size += len(text)
        yield {"repo": f"r{number // 500}", "path": f"{number}.py", "code": f"# {number}\n{text}"}


def write(path: Path, megabytes: int) -> None:
    if path.suffix == ".parquet":  # one row group: the hardest case
        table = pyarrow.Table.from_pylist(list(rows(megabytes)))
        parquet.write_table(table, path, write_batch_size=64)
    elif path.suffix:
        with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
            file.writelines(json.dumps(row).encode() + b"\n" for row in rows(megabytes))
    else:
        for row in rows(megabytes):
            (path / row["repo"]).mkdir(parents=True, exist_ok=True)
            (path / row["repo"] / row["path"]).write_text(row["code"], "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    sizes = parser.parse_args().megabytes
    for name in ("code.jsonl", "code.jsonl.gz", "code.parquet", "folder"):
        for megabytes in sizes:
            with TemporaryDirectory() as scratch:
                write(Path(scratch, name), megabytes)
                print(f"{name:14}", end="", flush=True)
                subprocess.run([sys.executable, "-c", READER, Path(scratch, name)], check=True)


if __name__ == "__main__":
    main()
