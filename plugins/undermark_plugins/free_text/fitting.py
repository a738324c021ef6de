"""Reads both untrained marks from replies, in one pass that never sees a key.

The unmarked model learns the replies a few at a time, by gradient steps in the weights mark's
coordinates. It soon follows the thief's own changes, which are large and lie in few directions, so
those stop adding up. A mark is faint and lies in all directions, so it goes on adding up.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from attrs import frozen
from numpy.typing import NDArray
from torch import Tensor

from undermark.code.suspects import Exchange
from undermark.errors import UndermarkError
from undermark.marks import Continuation, Reference, in_batches, logits_before
from undermark.models import likeliest
from undermark.progress import progress
from undermark_plugins.free_text.coordinates import SIDE, coordinates_of
from undermark_plugins.free_text.folding import real_places, watched
from undermark_plugins.free_text.plan import MOST_CHARACTERS, Calibration, Sample
from undermark_plugins.free_text.tokens import continuations, template_length

_GROUP = 8
"""No batch spans two groups of so many replies, so a look at more of them only adds steps."""
_MOST_REPLIES = 4096
_FIRST_RATE = 0.3
_MOST_RATE = 3.0
_RATE_GAIN = 3.0
_CANDIDATES = 64
_SHARPNESS = (0.5, 4.0)


@frozen(eq=False)
class Fit:
    """How the replies differ from what the unmarked model would have written."""

    excess: Tensor
    """For each token, its count less its expected count."""
    variance: Tensor
    """What the variance of that would be by chance alone."""
    weights: NDArray[Any]
    """The move in the weights mark's coordinates, sketched onto its keyed vector."""
    tokens: int


def fit(
    reference: Reference, calibration: Calibration, exchanges: Sequence[Exchange], cue: str | None
) -> Fit:
    """The fit to these replies. It is the same whatever was read before, only faster.

    `cue` is None if the prompts were sent as plain text. Otherwise they were chat messages, and a
    reference with no chat template reads each one with the cue after it.
    """
    asked, cache = tuple(exchanges[:_MOST_REPLIES]), reference.cache
    reader = cache.get(_Reader)
    if not reader or reader.settings != (calibration, cue) or not reader.can_read(asked):
        reader = cache[_Reader] = None  # This frees the old one's memory first.
        reader = cache[_Reader] = _Reader(reference, calibration, cue)
    found: Fit = reader.read(asked)
    return found


class _Reader:
    """The state of the fit to one suspect's replies."""

    def __init__(self, reference: Reference, calibration: Calibration, cue: str | None) -> None:
        self.settings, self._reference = (calibration, cue), reference
        self._chat = cue is not None and bool(reference.tokenizer.chat_template)
        self._cue = "" if self._chat else cue or ""
        # The template's tokens are the same in every reply, so they say next to nothing.
        self._skipped = max(1, template_length(reference.tokenizer, chat=self._chat))
        self._coordinates = coordinates_of(reference, calibration)
        self._moves = [
            each.inputs.whitener.new_zeros(each.folded.outputs.width, each.folded.inputs.width)
            for each in self._coordinates
        ]
        self._chance = torch.zeros(len(self._moves))
        """For each matrix, the squared length that its move would have if steps were unrelated."""
        self._changes: list[Tensor] = []
        self._rate = _FIRST_RATE
        self._counts = torch.zeros(2, len(reference.model.get_output_embeddings().weight))
        """For each token, its count less its expected count, and the variance of that."""
        self._tokens = 0
        self._exchanges: tuple[Exchange, ...] = ()
        self._fits: dict[int, Fit] = {}

    def can_read(self, asked: tuple[Exchange, ...]) -> bool:
        if len(asked) in self._fits:
            return asked == self._exchanges[: len(asked)]
        done = len(self._exchanges)
        return done % _GROUP == 0 and asked[:done] == self._exchanges

    def read(self, asked: tuple[Exchange, ...]) -> Fit:
        if len(asked) not in self._fits:
            fresh = asked[len(self._exchanges) :]
            with progress("reading replies", len(fresh)) as advance:
                for at in range(0, len(fresh), _GROUP):
                    group = fresh[at : at + _GROUP]
                    for batch in in_batches(self._rows(group)):
                        self._step(batch)
                    advance(len(group))
            self._exchanges, (excess, variance) = asked, self._counts.clone()
            self._fits[len(asked)] = Fit(excess, variance, self._sketch(), self._tokens)
        return self._fits[len(asked)]

    def _rows(self, exchanges: Sequence[Exchange]) -> list[Continuation]:
        samples = (
            Sample(
                each.query.prompt[-MOST_CHARACTERS:] + self._cue,
                each.reply.text[:MOST_CHARACTERS],
                self._chat,
            )
            for each in exchanges
            if each.reply.error is None
        )
        return continuations(self._reference, samples)

    def _step(self, batch: Sequence[Continuation]) -> None:
        model = self._reference.model
        products = torch.zeros(len(self._moves), 3)
        watch = partial(self._add_gradient, real_places(batch, self._skipped), products)
        with watched(model, [each.folded for each in self._coordinates], watch, self._changes):
            logits = logits_before(model, batch)
            written = torch.tensor([token for row in batch for token in row.written])
            logits.backward(self._residuals(logits.detach(), written.to(logits.device)))
        if not products.isfinite().all():
            raise UndermarkError(f"{self._reference.name} gives logits that are not finite")
        self._chance += products[:, 0]
        # A gradient that points back along the move says that the move is too long, and one that
        # points on says that it is too short. So the rate suits any model with no tuning.
        gradient, along, move = products.sum(0).tolist()
        cosine = along / math.sqrt(gradient * move) if gradient * move else 0.0
        self._rate = min(self._rate * math.exp(_RATE_GAIN * cosine), _MOST_RATE)
        self._changes.clear()
        self._changes += (
            each.change((move * (self._rate / len(self._moves))).to(model.dtype))
            for each, move in zip(self._coordinates, self._moves, strict=True)
        )

    def _add_gradient(
        self, places: Tensor, products: Tensor, index: int, inputs: Tensor, outputs: Tensor
    ) -> None:
        gradient = self._coordinates[index].whitened(outputs[places].T @ inputs[places])
        new, move = gradient.float().flatten(), self._moves[index].view(-1)
        products[index] += torch.stack([new @ new, new @ move, move @ move]).cpu()
        move += new

    def _residuals(self, logits: Tensor, written: Tensor) -> Tensor:
        """The gradient of the log-likelihood with respect to the logits, up to the temperature."""
        sharpness = _sharpness(logits, written)
        chances = (sharpness * logits).softmax(-1)
        self._counts[1] += (chances.sum(0) - torch.linalg.vecdot(chances, chances, dim=0)).cpu()
        residuals = chances.neg_()
        residuals[range(len(written)), written] += 1
        self._counts[0] += residuals.sum(0).cpu()
        self._tokens += len(written)
        # At this scale a step is as long in greedy replies as in sampled ones.
        return residuals.div_(sharpness)

    def _sketch(self) -> NDArray[Any]:
        square = torch.zeros(SIDE, SIDE)
        for each, move, chance in zip(self._coordinates, self._moves, self._chance, strict=True):
            # A move that is longer than chance explains is mostly the thief's, so it counts less.
            if squared := float(move.square().sum()):
                each.add_to(square, move * min(1.0, float(chance) / squared))
        return square.flatten().numpy()


def _sharpness(logits: Tensor, written: Tensor) -> float:
    """The inverse temperature under which the written tokens are likeliest, by Newton's method."""
    values, tokens = likeliest(logits, min(_CANDIDATES, logits.shape[1]))
    # The fit is conditional on the token being a candidate, which is far cheaper and still fair.
    chosen = tokens == written[:, None]
    values, target = values[chosen.any(1)], values[chosen]
    least, most = _SHARPNESS
    sharpness = 1.0
    for _ in range(8):
        chances = (sharpness * values).softmax(-1)
        means = (chances * values).sum(-1)
        curvature = float((chances * (values - means[:, None]).square()).sum()) + 1e-6
        step = float((target - means).sum()) / curvature
        sharpness = min(max(sharpness + step, sharpness / 2, least), 2 * sharpness, most)
    return sharpness
