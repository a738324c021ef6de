"""Reads text, and writes outputs so that each appears whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from undermark.errors import UndermarkError

PathLike = str | os.PathLike[str]
MAX_DOCUMENT_BYTES = 256 * 2**20


def read_text(path: Path) -> str:
    """A config, record, key or other document that is read whole: UTF-8, with or without BOM."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(data) > MAX_DOCUMENT_BYTES:
            raise UndermarkError(f"{path}: over the limit of {MAX_DOCUMENT_BYTES >> 20} MB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise UndermarkError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise UndermarkError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def require_existing(path: Path) -> None:
    if not path.exists():
        raise UndermarkError(f"{path}: no such file or folder; check the path")


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise UndermarkError(f"{path} already exists; choose another path or move it away")


def require_writable(path: Path) -> None:
    """Fail now, not after the work, if nothing can be put at `path`."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UndermarkError(f"cannot write {path}: {folder} is not a writable folder")


@contextmanager
def staged(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden sibling to fill, as a file or a folder. It becomes `path` only on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        if not overwrite:
            require_new(path)
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def write_file(path: Path, data: bytes, *, secret: bool = False, overwrite: bool = True) -> None:
    """Write atomically. A secret file has mode 600 from its first byte."""
    with staged(path, overwrite=overwrite) as partial:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        with os.fdopen(os.open(partial, flags, 0o600 if secret else 0o666), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


def write_document(path: Path, kind: str, version: int, body: Mapping[str, Any]) -> None:
    """Write a record, a key or evidence: versioned JSON, mode 600, never over another file."""
    document = {"format": f"undermark-{kind}", "version": version, **body}
    text = json.dumps(document, indent=1, allow_nan=False) + "\n"
    write_file(path, text.encode(), secret=True, overwrite=False)


class OtherDocument(UndermarkError):
    """A file in another format than the one asked for."""

    def __init__(self, path: Path, kind: str, found: object) -> None:
        instead = f" (it is {found!r:.40})" if found else ""
        super().__init__(f"{path}: not an undermark {kind} file{instead}; check the path")
        self.format = found


def read_document(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The body of what `write_document` wrote. A version only adds optional fields to the last."""
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise damaged(path, kind, f"not valid JSON: {error}") from None
    found = document.pop("format", None) if isinstance(document, dict) else None
    if found != f"undermark-{kind}":
        raise OtherDocument(path, kind, found)
    if type(written := document.pop("version", None)) is not int or written < 1:
        raise damaged(path, kind, f"its version is {written!r:.20}")
    if written > version:
        raise UndermarkError(
            f"{path}: {kind} format version {written!r:.20}, but this release reads up to "
            f"{version}; upgrade undermark"
        )
    return dict(document)


def damaged(path: Path, kind: str, cause: object) -> UndermarkError:
    return UndermarkError(f"{path}: damaged {kind} ({cause}); restore it from a backup")
