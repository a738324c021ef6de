import gzip
import subprocess
import sys

import pyarrow
import pytest
from pyarrow import parquet

from undermark import UndermarkError, rows
from undermark.rows import read_field, read_rows

LINES = '{"text": "é\u2028"}\n{"text": "b", "n": 2}\n'.encode()


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return (tmp_path / "f.jsonl").relative_to(tmp_path)


@pytest.mark.parametrize(
    "data",
    [
        LINES,
        LINES.rstrip(),
        b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n \r\n"),
        gzip.compress(LINES),
    ],
)
def test_json_lines_read_the_same_however_they_were_saved(path, data):
    path.write_bytes(data)
    assert list(read_field(path, "text")) == ["é\u2028", "b"]


def test_locations_count_blank_lines(path):
    path.write_text('\n{"a": 1}\n\n{"a": 2}')
    assert list(read_rows(path)) == [("f.jsonl:2", {"a": 1}), ("f.jsonl:4", {"a": 2})]


def test_parquet_rows_run_across_row_groups(path):
    parquet.write_table(pyarrow.table({"n": range(300)}), path, row_group_size=70)
    assert list(read_rows(path)) == [(f"f.jsonl:{n + 1}", {"n": n}) for n in range(300)]


def test_rows_come_before_the_rest_is_read(path):
    path.write_bytes(LINES + b"broken")
    assert next(read_field(path, "text")) == "é\u2028"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (LINES + b"{", "f.jsonl:3: not valid JSON"),
        (b"[" * 100_000, "f.jsonl:1: (not valid JSON|a JSON array)"),
        (b'"text"', "f.jsonl:1: not a JSON object"),
        (b'[{"text": "a"}]', "f.jsonl:1: a JSON array"),
        (b'[\n {"text": "a"}\n]', "f.jsonl:1: a JSON array"),
        (b'{\n "text": "a"\n}', "f.jsonl:1: .* spread over several lines"),
        (LINES.replace(b"\n", b"\r"), "f.jsonl:1: lines end in a bare CR"),
        (b"```json\n" + LINES, "f.jsonl:1: .* at '```json'"),
        ("{“text”: 1}".encode(), r"at '\\u201ctext"),
        (b'{"text": "\xe9"}', "f.jsonl:1: not UTF-8"),
        (b'{"src": "a"}', r'f.jsonl:1: no "text" field \(found "src"\)'),
        (b'{"text": null}', '"text" must be a string, not null'),
        (gzip.compress(LINES)[:-12], "damaged gzip"),
        (b"PAR1 and no more", "damaged Parquet"),
        (None, "No such file"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_named_with_its_fault(path, data, message):
    if data:
        path.write_bytes(data)
    with pytest.raises(UndermarkError, match=message):
        list(read_field(path, "text"))


def test_an_endless_line_is_refused(path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_LINE_BYTES", 10)
    path.write_bytes(LINES)
    with pytest.raises(UndermarkError, match="over the limit"):
        list(read_rows(path))


def test_reading_json_lines_imports_nothing_heavy(path):
    path.write_text('{"code": "def f(): pass"}')
    script = (
        "import sys; from undermark.code.corpus import read_corpus; next(read_corpus('f.jsonl'));"
        "assert not {'numpy', 'torch', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
