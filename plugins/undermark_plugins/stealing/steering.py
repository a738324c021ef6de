"""Turns an attacker's scores into logits processors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from undermark import text
from undermark.text.protocols import Ids, Steer

if TYPE_CHECKING:
    from torch import Tensor

    from undermark_plugins.stealing.quoting import Quotes

Dense = NDArray[np.float32]


class Scores(Protocol):
    width: int

    def __call__(self, context: Ids) -> Dense:
        """For each row of `width` ids, how green each next token seems, from 0 to 1."""


@frozen
class Booster:
    scores: Scores
    spoof_bias: float
    scrub_bias: float
    repeat_penalty: float
    quotes: Quotes | None = None
    trace: Scores | None = None
    """Of a second mark that outlasts edits. Scrubbing aims at it, as any edit harms the first."""

    def spoofer(self, seed: int) -> Steer:
        forbidden = self.quotes.watcher() if self.quotes else None

        def steer(ids: Tensor, logits: Tensor) -> Tensor:
            logits = _biased(self.scores, ids, logits, self.spoof_bias)
            repeated = text.repeats(ids, 4)
            old = logits[repeated]
            logits[repeated] = (old / self.repeat_penalty).minimum(old * self.repeat_penalty)
            if forbidden:
                logits[forbidden(ids.cpu().numpy())] = -np.inf
            return logits

        return steer

    def scrubber(self) -> Steer:
        return lambda ids, logits: _biased(self.trace or self.scores, ids, logits, -self.scrub_bias)


def _biased(learned: Scores, ids: Tensor, logits: Tensor, bias: float) -> Tensor:
    import torch

    scores = learned(text.trailing(ids.cpu().numpy(), learned.width))
    size = min(scores.shape[1], logits.shape[1])
    logits = logits.clone()
    logits[:, :size].add_(torch.from_numpy(scores[:, :size]).to(logits), alpha=bias)
    return logits
