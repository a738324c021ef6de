"""Equation 2: the shadow plays a thief, who distils the model on ordinary code."""

import math
from collections.abc import Iterator, Sequence
from random import Random

import torch
from attrs import define, field
from torch.nn.functional import kl_div

from undermark.code.embed import Loss, Processes, excerpt
from undermark.code.embed.protocols import Shadowed
from undermark.code.source import Source
from undermark.models import Model, Tokenizer, logits_at

_ROWS = 8
_ROW_TOKENS = 64


def shadow_loss(
    model: Model,
    learner: Shadowed,
    rows: list[list[int]],
    places: list[tuple[int, int]],
    count: int,
) -> Iterator[Loss]:
    """These places' part of a mean over `count`. The shadow stays active while it is yielded."""
    heat = learner.temperature
    with torch.no_grad():
        teacher = (logits_at(model, rows, places) / heat).log_softmax(-1)
    with learner.shadow() as shadow:
        student = (logits_at(shadow, rows, places) / heat).log_softmax(-1)
        yield Loss(heat**2 * kl_div(student, teacher, reduction="sum", log_target=True) / count)


@define
class Distillation:
    """More of that loss once the model is finished, since a shadow that trains beside it lags."""

    model: Model
    learner: Shadowed
    tokenizer: Tokenizer
    sources: Sequence[Source]
    tokens: int
    processes: Processes
    random: Random
    _rows: list[list[int]] = field(init=False)

    @property
    def steps(self) -> int:
        return math.ceil(self.tokens / (_ROWS * _ROW_TOKENS))

    def draw(self, step: int) -> None:
        texts = [excerpt(self.sources, _ROW_TOKENS, self.random) for _ in range(_ROWS)]
        self._rows = [ids[:_ROW_TOKENS] for ids in self.tokenizer(texts, verbose=False).input_ids]

    def model_losses(self) -> Iterator[Loss]:
        if rows := [*self.processes.share(self._rows)]:
            places = [(n, at) for n, row in enumerate(rows) for at in range(len(row))]
            count = sum(map(len, self._rows))
            yield from shadow_loss(self.model, self.learner, rows, places, count)
