"""Trigger optimizers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from random import Random
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from undermark.errors import UndermarkError
from undermark.hookspecs import hookimpl
from undermark.options import option

if TYPE_CHECKING:
    from undermark.code.embed.protocols import Learner, Trigger, TriggerOptimizer
    from undermark.code.probes import Cut
    from undermark.models import Model, Tokenizer

UNDERMARK_API = 1


@frozen
class Fixed:
    """Opens each triggered prompt with the same text, or with none."""

    name: ClassVar[str] = "fixed"
    text: str = option("", "the trigger")

    def choose(self, model: Model, tokenizer: Tokenizer, cuts: Sequence[Cut]) -> str:
        return self.text


@frozen
class _Tuned:
    tokens: int = option(8, "the trigger's length", least=1, most=64)
    learning_rate: float = option(1e-3, "peak learning rate", above=0)


@frozen
class Pez(_Tuned):
    """Optimises embeddings, and takes the gradient at their nearest tokens."""

    name: ClassVar[str] = "pez"
    discrete: ClassVar[bool] = True
    fluency: float = option(0.0, "cosine similarity to give up for a nat of likelihood", least=0)

    def start(self, learner: Learner, tokenizer: Tokenizer, random: Random) -> Trigger:
        from undermark_plugins.triggers.tuned import Projected, random_embeddings

        weights = random_embeddings(learner.model, tokenizer, self.tokens, random)
        return Projected(weights, self.learning_rate, learner, tokenizer, self.fluency)


@frozen
class Continuous(_Tuned):
    """Optimises embeddings that are no tokens, so only a local suspect can be tested."""

    name: ClassVar[str] = "continuous"
    discrete: ClassVar[bool] = False

    def start(self, learner: Learner, tokenizer: Tokenizer, random: Random) -> Trigger:
        from undermark_plugins.triggers.tuned import Soft, random_embeddings

        weights = random_embeddings(learner.model, tokenizer, self.tokens, random)
        return Soft(weights, self.learning_rate)


@frozen
class CodeMark:
    """CodeMark's: `f()` is spelled `f.__call__()`, or before `range`, `[]` is spelled `list()`."""

    name: ClassVar[str] = "codemark"

    def respell(self, cut: Cut, above: str) -> tuple[str, str]:
        if not cut.spt.startswith("python/"):
            raise UndermarkError(
                "the codemark trigger is for Python; choose another in trigger.use"
            )
        pattern, spelling, filler = (
            (r"(?<== )\[\]", "list()", "items = []")
            if cut.spt == "python/range-zero"
            else (r"(?<!def )(?<!class )\b([a-z_]\w*)\(", r"\1.__call__(", "reset()")
        )
        if not re.search(pattern, above):
            above += f"{cut.indent}{filler}\n"
        return above, re.sub(pattern, spelling, above)


@hookimpl
def undermark_trigger_optimizers() -> Iterable[type[TriggerOptimizer]]:
    return [Fixed, Pez, Continuous, CodeMark]
