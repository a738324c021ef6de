"""What the unmarked model knows of its tokens: how common each is, and which are alike.

A token's lean has two parts. Its own keyed number is scaled down if it is common, where a lean
costs much KL and the suspect's own taste hides it. The rest is keyed numbers that all tokens share,
weighted by each one's row of the output layer. One shift of a model's last state gives that part,
so a student learns it from far less text than it would need to learn each token alone.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from undermark.marks import Reference, in_batches, logits_before
from undermark.models import token_texts
from undermark_plugins.ambient.plan import FEATURES
from undermark_plugins.free_text.coordinates import whitener_of
from undermark_plugins.free_text.folding import secret_numbers
from undermark_plugins.free_text.plan import Calibration
from undermark_plugins.free_text.tokens import continuations

_COMMON = 1e-3
"""A token of this frequency has half the variance in its own lean that a rare one has."""
_RIDGE = 0.01
_AT_ONCE = 64


@frozen(eq=False)
class Vocabulary:
    """At size 1, either part of the lean has a variance of 1 over the tokens of ordinary text."""

    texts: Sequence[str]
    """Special tokens have none. They get no lean, so that texts end as they did."""
    scales: Tensor
    """What each token's own number is multiplied by."""
    columns: Tensor
    """Some columns of the output layer, each as a row."""
    mean: Tensor
    whitener: Tensor
    """A token's features are `whitener @ (column - mean)`, for its column of `columns`."""
    steady: Tensor
    """The direction along which the model's last states read nearest to 1."""

    def spread(self, numbers: Tensor) -> Tensor:
        """The lean that these shared numbers give each token."""
        weights = numbers @ self.whitener
        parts = zip(weights.split(_AT_ONCE), self.columns.split(_AT_ONCE), strict=True)
        return torch.stack([a @ b.float() for a, b in parts]).sum(0) - weights @ self.mean

    def gather(self, values: Tensor) -> Tensor:
        """The transpose of `spread`."""
        sums = torch.cat([each.float() @ values for each in self.columns.split(_AT_ONCE)])
        return self.whitener @ (sums - self.mean * values.sum())

    def signs(self, texts: Iterable[str]) -> dict[str, str]:
        """As `AmbientPlan.signs`."""
        tokens = {text: token for token, text in enumerate(self.texts) if text}
        known = sorted(tokens.keys() & texts)
        features = self.whitener @ (self.columns[:, [*map(tokens.get, known)]] - self.mean[:, None])
        bits = np.packbits((features.T > 0).numpy(), axis=1)
        return {text: row.tobytes().hex() for text, row in zip(known, bits, strict=True)}


def texts_of(reference: Reference) -> list[str]:
    """The text of each row of the output layer, which may have more rows than there are tokens."""
    tokenizer, rows = reference.tokenizer, len(reference.model.get_output_embeddings().weight)
    texts = token_texts(tokenizer, [[token] for token in range(min(len(tokenizer), rows))])
    return texts + [""] * (rows - len(texts))


def vocabulary_of(reference: Reference, calibration: Calibration) -> Vocabulary:
    """This varies smoothly with the model's arithmetic, so other hardware finds nearly the same."""
    if (Vocabulary, calibration) not in reference.cache:
        reference.cache[Vocabulary, calibration] = _surveyed(reference, calibration)
    found: Vocabulary = reference.cache[Vocabulary, calibration]
    return found


@torch.no_grad()
def _surveyed(reference: Reference, calibration: Calibration) -> Vocabulary:
    model, head, states = reference.model, reference.model.get_output_embeddings(), list[Tensor]()
    with head.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0][0].cpu())):
        batches = in_batches(continuations(reference, calibration.samples))
        counts = torch.stack([logits_before(model, x).softmax(-1).sum(0).cpu() for x in batches])
    hidden, frequencies = torch.cat(states), counts.sum(0) / counts.sum()
    scales = (1 + frequencies / _COMMON).rsqrt()
    scales /= (frequencies @ scales.square()).sqrt()

    # The layer is called, since its weights may be on disk.
    chosen = secret_numbers(calibration.seed, "features", hidden.shape[1]).argsort(stable=True)
    units = torch.eye(hidden.shape[1], dtype=hidden.dtype)[chosen[:FEATURES]].to(model.device)
    bias = head(torch.zeros_like(units[:1]))
    columns = torch.cat([(head(each) - bias).cpu() for each in units.split(_AT_ONCE)])
    mean, whitener = _whitening(columns, frequencies)
    return Vocabulary(texts_of(reference), scales, columns, mean, whitener, _steady(hidden))


def _whitening(columns: Tensor, frequencies: Tensor) -> tuple[Tensor, Tensor]:
    mean = torch.cat([each.float() @ frequencies for each in columns.split(_AT_ONCE)])
    covariance = torch.zeros(len(columns), len(columns), dtype=torch.float64)
    for part, weights in zip(columns.split(4096, 1), frequencies.split(4096), strict=True):
        centred = (part - mean[:, None]) * weights.sqrt()
        covariance += centred @ centred.T
    return mean, whitener_of(covariance).float()


def _steady(hidden: Tensor) -> Tensor:
    """By ridge regression."""
    hidden = hidden.double()
    gram = hidden.T @ hidden
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean())
    direction: Tensor = torch.linalg.solve(gram, hidden.sum(0))
    return (direction / (hidden @ direction).mean()).float()
