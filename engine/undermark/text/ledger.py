"""Remembers the pairs that a detector has been shown, so that its answers cannot help a forger.

An answer depends only on the colours of the pairs in its text. So the colours of pairs that no
earlier text had are still independent of all that has been said, and a p-value on them is exact.
"""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np

from undermark.errors import UndermarkError
from undermark.files import OtherDocument, PathLike, require_writable
from undermark.text.pairs import Pairs
from undermark.text.protocols import Flags

KIND, VERSION = "text-ledger", 1
_APPLICATION = int.from_bytes(b"umtl")
_PATIENCE = 60  # seconds to wait for another process
_CREATE = (
    "CREATE TABLE pairs (name INTEGER PRIMARY KEY, text INTEGER NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)
_ENTER = "INSERT OR IGNORE INTO pairs SELECT value, :text FROM json_each(:names)"
_TAKEN = "SELECT key FROM json_each(:names) CROSS JOIN pairs ON name = value WHERE text != :text"


class Ledger:
    """An SQLite file, made if it is missing, that processes and threads may share.

    It holds keyed hashes, and neither text nor colours. Without a path it is kept in memory.
    """

    def __init__(self, path: PathLike | None = None) -> None:
        self._path = Path(":memory:") if path is None else Path(path).absolute()
        self._lock = threading.Lock()
        with self._explained():
            if path is not None and not self._path.exists():
                require_writable(self._path)
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(0o600)
            self._db = sqlite3.connect(
                self._path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
            )
        try:
            self._open()
        except UndermarkError:
            self.close()
            raise

    def fresh(self, pairs: Pairs) -> Flags:
        """Which pairs no other text had first. All are entered before this returns."""
        fresh = np.ones(len(pairs.names), bool)
        with self._transaction():
            for start, end in pairwise(pairs.bounds.tolist()):
                names = pairs.names[start:end].astype("<u8")
                text = hashlib.sha256(names.tobytes()).digest()[:8]
                values = {
                    "text": int.from_bytes(text, signed=True),
                    "names": json.dumps(names.view("<i8").tolist()),
                }
                if self._db.execute(_ENTER, values).rowcount < len(names):
                    fresh[[start + at for (at,) in self._db.execute(_TAKEN, values)]] = False
        return fresh

    def is_empty(self) -> bool:
        with self._transaction():
            return self._value("SELECT NOT EXISTS (SELECT 1 FROM pairs)") == 1

    def close(self) -> None:
        self._db.close()

    def _open(self) -> None:
        with self._transaction():
            if not self._value("SELECT count(*) FROM sqlite_master"):
                for statement in _CREATE:
                    self._db.execute(statement)
            if self._value("PRAGMA application_id") != _APPLICATION:
                raise OtherDocument(self._path, KIND, None)
            if (version := self._value("PRAGMA user_version")) != VERSION:
                raise UndermarkError(
                    f"{self._path}: {KIND} format version {version}, but this release reads "
                    f"version {VERSION}; upgrade undermark"
                )

    def _value(self, query: str) -> int:
        return int(self._db.execute(query).fetchone()[0])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise UndermarkError(
                f"{self._path}: cannot use it as a ledger ({error}); check the path"
            ) from None
