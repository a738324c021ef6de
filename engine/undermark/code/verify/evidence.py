"""One file with a mark, every prompt and every reply, from which anyone recomputes the verdict."""

import math
from pathlib import Path
from typing import Any, Self

from attrs import asdict, frozen

from undermark.code.suspects import Reply
from undermark.code.verify.judge import Verification, judge
from undermark.code.verify.record import Mark, commitment_to
from undermark.code.verify.schedule import schedule
from undermark.config import build
from undermark.errors import UndermarkError
from undermark.files import PathLike, read_document, write_document
from undermark.verdict import check_alpha

VERSION = 2


@frozen
class Exchange:
    prompt: str
    reply: Reply


@frozen
class Evidence:
    suspect: str
    date: str
    chat: bool
    alpha: float
    figures: dict[str, Any]
    seals: tuple[str, ...]
    """One for each mark of the record. They give its commitment, and hide the other marks."""
    mark: Mark
    exchanges: tuple[Exchange, ...]

    @property
    def commitment(self) -> str:
        return commitment_to(self.seals)

    @property
    def replies(self) -> list[Reply]:
        return [each.reply for each in self.exchanges]

    def save(self, path: PathLike) -> None:
        write_document(Path(path), "evidence", VERSION, asdict(self))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        body = read_document(Path(path), "evidence", VERSION)
        try:
            return build(cls, body)
        except UndermarkError as error:
            raise UndermarkError(f"{path}: not valid evidence: {error}") from None

    def recompute(self, commitment: str | None = None) -> Verification:
        """The verdict, once the key, the plan, the prompts and the stated figures all fit."""
        check_alpha(self.alpha)
        if self.mark.seal not in self.seals or len(self.seals) != self.mark.plan.marks:
            raise _refused("its key and plan are not the ones that it commits to")
        if commitment is not None and commitment.strip().lower() != self.commitment:
            raise _refused(f"it commits to {self.commitment}, not to the hash that you gave")
        planned = [query.prompt for query in schedule(self.mark.plan, self.chat).queries]
        if [each.prompt for each in self.exchanges] != planned[: len(self.exchanges)]:
            raise _refused("its prompts are not those of its plan, whole and in order")
        result = judge(self.mark, self.replies, chat=self.chat, alpha=self.alpha)
        for name, value in asdict(result).items():
            if name != "reason" and not _agree(self.figures.get(name), value):
                raise _refused(f"its replies give {name} = {value}, which is not what it states")
        return result


def replay(evidence: PathLike, *, commitment: str | None = None) -> Verification:
    """Recompute the verdict of an evidence file, offline and with no model."""
    return Evidence.load(evidence).recompute(commitment)


def _refused(cause: str) -> UndermarkError:
    return UndermarkError(f"evidence refused: {cause}")


def _agree(stated: object, found: object) -> bool:
    if isinstance(stated, dict) and isinstance(found, dict):
        return all(_agree(stated.get(name), value) for name, value in found.items())
    if isinstance(stated, float) and isinstance(found, float):
        return math.isclose(stated, found, rel_tol=1e-6, abs_tol=1e-300)
    return stated == found
