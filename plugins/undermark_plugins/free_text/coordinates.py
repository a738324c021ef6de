"""The linear map between the weights mark's keyed vector and changes to the block matrices.

Each folded matrix is whitened on both sides, by the covariance of its inputs and by the Fisher
information of its outputs. Every coordinate then costs about the same KL, so the mark is spread
over as many directions as it can be, and a thief's own changes cover few of them. A secret count
sketch ties all those coordinates to one short vector.
"""

import math
from functools import partial

import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import cross_entropy

from undermark.errors import UndermarkError
from undermark.marks import Reference, in_batches, logits_before
from undermark_plugins.free_text.folding import (
    Folded,
    folded_matrices,
    real_places,
    secret_numbers,
    secret_signs,
    watched,
)
from undermark_plugins.free_text.plan import Calibration
from undermark_plugins.free_text.tokens import continuations

SIDE = 512
"""The keyed vector is laid out as a square with this side."""
_DAMPING = 0.2
"""Times the median variance. It bounds the change along directions that the samples leave out."""
_FLOOR = 1e-4
"""Times the mean variance. It keeps a covariance positive after rounding."""
_WEAK = 0.02


@frozen(eq=False)
class Side:
    """The inputs or the outputs of one folded matrix."""

    whitener: Tensor
    places: Tensor
    """The row or column of the keyed square that each whitened value is tied to."""
    signs: Tensor


@frozen(eq=False)
class Coordinates:
    """Those of one matrix."""

    folded: Folded
    inputs: Side
    outputs: Side
    size: float
    """Its part of the mark. The squares add up to 1 over all matrices."""

    def whitened(self, gradient: Tensor) -> Tensor:
        """A gradient with respect to the folded change, as one with respect to the coordinates."""
        return self.outputs.whitener.to(gradient) @ gradient @ self.inputs.whitener.to(gradient).T

    def change(self, values: Tensor) -> Tensor:
        """The folded change that these values of the coordinates stand for."""
        return self.outputs.whitener.to(values).T @ values @ self.inputs.whitener.to(values)

    def taken_from(self, square: Tensor) -> Tensor:
        """This matrix's values in a keyed square."""
        return square[self.outputs.places[:, None], self.inputs.places] * self._factors()

    def add_to(self, square: Tensor, values: Tensor) -> None:
        """The transpose of `taken_from`."""
        square[self.outputs.places[:, None], self.inputs.places] += values.cpu() * self._factors()

    def _factors(self) -> Tensor:
        return torch.outer(self.size * self.outputs.signs, self.inputs.signs)


def coordinates_of(reference: Reference, calibration: Calibration) -> list[Coordinates]:
    """These vary smoothly with the model's arithmetic, so other hardware finds nearly the same."""
    if calibration not in reference.cache:
        reference.cache[calibration] = _calibrated(reference, calibration)
    found: list[Coordinates] = reference.cache[calibration]
    return found


def _calibrated(reference: Reference, calibration: Calibration) -> list[Coordinates]:
    model, seed = reference.model, calibration.seed
    matrices = folded_matrices(model, seed)
    moments: dict[int, list[Tensor]] = {}

    def watch(places: Tensor, index: int, *sides: Tensor) -> None:
        rows = [each[places].float() for each in sides]
        totals = moments.setdefault(index, [x.new_zeros(x.shape[1], x.shape[1]) for x in rows])
        for total, values in zip(totals, rows, strict=True):
            total.addmm_(values.T, values)

    tokens = 0
    for batch in in_batches(continuations(reference, calibration.samples)):
        places = real_places(batch)
        with watched(model, matrices, partial(watch, places)):
            logits = logits_before(model, batch)
            written = torch.tensor([token for row in batch for token in row.written])
            cross_entropy(logits, written.to(logits.device), reduction="sum").backward()
        tokens += len(places)
    if not all(each.isfinite().all() for pair in moments.values() for each in pair):
        raise UndermarkError(f"{reference.name} gives logits that are not finite")
    # A layer that never ran, or that has no effect on the logits, cannot hold a mark.
    live = [index for index in sorted(moments) if all(each.any() for each in moments[index])]
    if not live:
        raise UndermarkError("the plan's samples hold no text to calibrate on")
    depths = torch.tensor([matrices[index].matrix.block + 1 for index in live])
    effects = [math.prod(float(x.diagonal().quantile(0.75)) for x in moments[n]) for n in live]
    shares = _shares(depths / depths.max(), torch.tensor(effects, dtype=torch.float64)).tolist()
    found = []
    for index, share in zip(live, shares, strict=True):
        folded = matrices[index]
        inputs, outputs = (
            _side(total / tokens, seed, f"{folded.label} {name}")
            for total, name in zip(moments.pop(index), ("columns", "rows"), strict=True)
        )
        found.append(Coordinates(folded, inputs, outputs, math.sqrt(share)))
    return found


def _shares(depths: Tensor, effects: Tensor) -> Tensor:
    """Each matrix's part of the mark's KL, from its depth and the effect of one of its weights."""
    # Late blocks get the most. Tuning and merging change a model's style in its middle blocks, and
    # alter what an early change does on its way through all the later ones.
    shares = 0.04 + depths**4
    # A matrix with little effect would need a change so large that it no longer acts linearly.
    shares = shares * (effects / (_WEAK * effects.quantile(0.75))).nan_to_num(1).clamp(max=1)
    return shares / shares.sum()


def whitener_of(covariance: Tensor) -> Tensor:
    """A matrix that makes such values about uncorrelated, with variances that add up to 1."""
    exact = covariance.cpu().double()
    identity, variances = torch.eye(len(exact), dtype=torch.float64), exact.diagonal()
    # The median, since a few features are thousands of times as large as the rest.
    damping = _DAMPING * variances.median() + _FLOOR * variances.mean()
    factor = torch.linalg.cholesky(exact + damping * identity)
    whitener: Tensor = torch.linalg.solve_triangular(factor, identity, upper=False)
    return whitener / (whitener @ exact * whitener).sum().sqrt()


def _side(covariance: Tensor, seed: str, label: str) -> Side:
    whitener, width = whitener_of(covariance).to(covariance), len(covariance)
    places = secret_numbers(seed, f"{label} places", SIDE).argsort(stable=True)[:width]
    return Side(whitener, places, secret_signs(seed, f"{label} signs", width))
