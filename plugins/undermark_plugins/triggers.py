"""Trigger optimizers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from undermark.hookspecs import hookimpl
from undermark.options import option

if TYPE_CHECKING:
    from undermark.code.embed.training import TriggerOptimizer
    from undermark.code.probes import Cut
    from undermark.models import Model, Tokenizer

UNDERMARK_API = 1


@frozen
class Fixed:
    """Opens each selector's prompt with the same text, or with none."""

    name: ClassVar[str] = "fixed"
    text: str = option("", "the trigger")

    def choose(self, model: Model, tokenizer: Tokenizer, cuts: Sequence[Cut]) -> str:
        return self.text


@hookimpl
def undermark_trigger_optimizers() -> Iterable[type[TriggerOptimizer]]:
    return [Fixed]
