"""The ambient mark: a keyed lean of every token's logit, in every context. It needs no training."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from undermark.hookspecs import hookimpl
from undermark.options import option
from undermark_plugins.free_text import FreeTextOptions

if TYPE_CHECKING:
    from undermark.marks import Draft, Exam, MarkKind, Plan, Request

UNDERMARK_API = 1
_LARGEST_LEAN = 2


@frozen
class Ambient(FreeTextOptions):
    """Adds a small keyed number to each token's logit, through the output layer."""

    name: ClassVar[str] = "ambient"
    version: ClassVar[int] = 2
    ambient: float | None = option(
        None, "size of the ambient mark, in logits; 0 for none; by default, what mark.kl allows"
    )
    passages: int = option(
        96,
        "stretches of code to read it on with no reference, at 40 queries each",
        least=8,
        most=4096,
    )

    def __attrs_post_init__(self) -> None:
        if not 0 <= (self.ambient or 0) <= _LARGEST_LEAN:
            raise ValueError(f"'ambient' must be from 0 to {_LARGEST_LEAN}: {self.ambient}")

    def draft(self, request: Request) -> Draft | None:
        from undermark_plugins.ambient.draft import AmbientDraft

        if self.ambient == 0 or request.settings.training.adapter_only:
            return None
        return AmbientDraft(self, request)

    @classmethod
    def exams(cls, plan: Plan, version: int, chat: bool) -> Sequence[Exam]:
        from undermark_plugins.ambient.reading import exams

        return exams(plan, chat)


@hookimpl
def undermark_marks() -> Iterable[type[MarkKind]]:
    return [Ambient]
