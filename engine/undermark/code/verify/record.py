"""The owner's secret: for each mark a key and a plan, and all that is derived from the two."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from statistics import NormalDist
from typing import Self

from attrs import asdict, field, frozen

from undermark.code.verify.payload import Code, has_room
from undermark.code.verify.plan import Plan
from undermark.config import build
from undermark.errors import UndermarkError
from undermark.files import PathLike, damaged, read_document, write_document

VERSION = 2
SCRYPT_COST = 2**15


@frozen
class Mark:
    key: str = field(repr=False)
    plan: Plan = field(repr=False)
    payload: str = field(default="")
    """16 hexadecimal digits that tell this copy from others with the same key, or nothing."""

    @key.validator
    def _is_256_bits(self, _: object, key: str) -> None:
        if len(key) != 64 or key.strip("0123456789abcdef"):
            raise ValueError("the key is not 64 hexadecimal digits")

    @payload.validator
    def _is_64_bits(self, _: object, payload: str) -> None:
        fits = has_room(len(self.plan.selectors), self.plan.secret)
        if payload and not (fits and re.fullmatch("[0-9a-f]{16}", payload)):
            raise ValueError("the payload is not 16 hexadecimal digits, or its plan is too small")

    @classmethod
    def draw(cls, plan: Plan) -> Self:
        return cls(secrets.token_hex(32), plan)

    @cached_property
    def _seed(self) -> bytes:
        # Slow, so that each key or plan that a forger tries costs real time.
        key, salt = bytes.fromhex(self.key), self.plan.digest
        return hashlib.scrypt(key, salt=salt, n=SCRYPT_COST, r=8, p=1, maxmem=2**26, dklen=32)

    def _keyed(self, label: str) -> bytes:
        return hmac.digest(self._seed, label.encode(errors="surrogatepass"), "sha256")

    @cached_property
    def code(self) -> Code:
        order = sorted(range(len(self.plan.selectors)), key=lambda i: self._keyed(f"selector {i}"))
        return Code(self._keyed, tuple(order), self.plan.secret)

    @cached_property
    def subset(self) -> frozenset[int]:
        """The indices of the secret selectors: a uniform draw that no edit of the plan can aim."""
        if self.payload:
            return self.code.encode(int(self.payload, 16))
        return frozenset(self.code.order[: self.plan.secret])

    def lean(self, token: str) -> float:
        """The ambient mark's standard normal number for a token's text."""
        draw = int.from_bytes(self._keyed(f"token {token}")[:6])
        return NormalDist().inv_cdf((draw + 0.5) / 2**48)

    @property
    def seal(self) -> str:
        """Binds the key, the plan and any payload, and reveals none."""
        sealed = b"undermark mark\0" + bytes.fromhex(self.key) + self.plan.digest
        return hashlib.sha256(sealed + bytes.fromhex(self.payload)).hexdigest()


def commitment_to(seals: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(["undermark record", *seals]).encode()).hexdigest()


@frozen
class Record:
    marks: tuple[Mark, ...] = field()

    @marks.validator
    def _all_are_there(self, _: object, marks: tuple[Mark, ...]) -> None:
        if {mark.plan.marks for mark in marks} != {len(marks)}:
            raise ValueError("a mark is missing")

    @property
    def commitment(self) -> str:
        return commitment_to(mark.seal for mark in self.marks)

    def mark(self, number: int) -> Mark:
        if not 1 <= number <= len(self.marks):
            raise UndermarkError(f"no mark {number}; this record holds 1 to {len(self.marks)}")
        return self.marks[number - 1]

    def save(self, path: PathLike) -> None:
        body = {"test": self.marks[0].plan.test, "commitment": self.commitment, **asdict(self)}
        write_document(Path(path), "record", VERSION, body)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        body = read_document(Path(path), "record", VERSION)
        stated = body.pop("test", "keyed"), body.pop("commitment", None)
        try:
            record = build(cls, body)
        except UndermarkError as error:
            raise damaged(Path(path), "record", error) from None
        # One changed byte draws another subset, and the owner's own model would test clean.
        if (record.marks[0].plan.test, record.commitment) != stated:
            raise damaged(Path(path), "record", "its keys and plans do not match its commitment")
        return record


def commit(record: Record | PathLike) -> str:
    """The hash to publish before a release. It fixes the record, and reveals nothing of it."""
    return (record if isinstance(record, Record) else Record.load(record)).commitment
