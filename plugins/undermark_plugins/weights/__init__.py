"""The weights mark: keyed noise in the matrices of every block. It needs no training."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from undermark.config import build
from undermark.hookspecs import hookimpl
from undermark.marks import Draft, Exam, MarkKind, Plan
from undermark_plugins.free_text import FreeTextOptions
from undermark_plugins.free_text.plan import TextPlan
from undermark_plugins.free_text.prompts import read_pool

if TYPE_CHECKING:
    from undermark.marks import Request

UNDERMARK_API = 1


@frozen
class Weights(FreeTextOptions):
    """Adds faint keyed noise to every block, which shows in replies to ordinary prompts."""

    name: ClassVar[str] = "weights"
    version: ClassVar[int] = 1
    licensed: ClassVar[bool] = True

    def draft(self, request: Request) -> Draft | None:
        from undermark_plugins.weights.draft import WeightsDraft

        if request.settings.training.adapter_only:
            return None
        return WeightsDraft(read_pool(self.prompts))

    @classmethod
    def exams(cls, plan: Plan, version: int, chat: bool) -> Sequence[Exam]:
        return [build(TextPlan, plan, "weights").exam(lambda fit, _: fit.weights, chat=chat)]


@hookimpl
def undermark_marks() -> Iterable[type[MarkKind]]:
    return [Weights]
