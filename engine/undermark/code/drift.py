"""How far a model's next-token distributions have moved from its base's (the paper's Table 11)."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from random import Random

import torch
from attrs import frozen

from undermark.code.corpus import held_out
from undermark.code.source import Source
from undermark.errors import UndermarkError
from undermark.models import Model, Tokenizer, context_length
from undermark.progress import progress

_BYTES_PER_TOKEN = 8  # more than code needs, so that a window's text fills it


@frozen
class Drift:
    """Means over every position that was read. Logarithms are natural."""

    kl: float
    """KL(base ‖ model)."""
    top1: float
    """The share of positions where both models' likeliest token is the same."""
    top5: float
    """The share of the base's five likeliest tokens that are among the model's five."""
    entropy: float
    base_entropy: float
    tokens: int
    sources: int


def drift(
    model: Model,
    base: Model,
    tokenizer: Tokenizer,
    sources: Iterable[Source],
    *,
    tokens: int = 8192,
    window: int = 256,
    seed: int = 0,
) -> Drift:
    """Compare the models on one window of each held-out source, until `tokens` have been read.

    Both run in float32, so that rounding is not counted as drift, and are left as they were.
    """
    window = min(window, context_length(model), context_length(base))
    random = Random(seed)
    totals = torch.zeros(5, dtype=torch.float64)
    read = used = 0
    with _exact(model), _exact(base), progress("drift", tokens) as advance:
        for source in filter(held_out, sources):
            size = min(window, tokens - read)
            text = _excerpt(source.data, window * _BYTES_PER_TOKEN, random)
            if ids := tokenizer(text, truncation=True, max_length=size)["input_ids"]:
                totals += _compare(_log_probabilities(model, ids), _log_probabilities(base, ids))
                read, used = read + len(ids), used + 1
                advance(len(ids))
            if read >= tokens:
                break
    if not read:
        raise UndermarkError(
            "the corpus has no held-out file (about one file in four is); give a larger corpus"
        )
    if not totals.isfinite().all():
        raise UndermarkError("a model gives logits that are not finite; check its weights")
    kl, top1, top5, entropy, base_entropy = (totals / read).tolist()
    return Drift(max(kl, 0.0), top1, top5, entropy, base_entropy, read, used)


def _excerpt(data: bytes, size: int, random: Random) -> str:
    """Text from the start of a random line. The tops of files are mostly licences and imports."""
    start = data.rfind(b"\n", 0, random.randint(0, max(len(data) - size, 0))) + 1
    return data[start : start + size].decode(errors="ignore")


@contextmanager
def _exact(model: Model) -> Iterator[None]:
    """Float32 without dropout, for a while. Widening and narrowing again loses nothing."""
    tensors = chain(model.parameters(), model.buffers())
    before = [(each, each.dtype) for each in tensors if each.is_floating_point()]
    training = model.training
    try:
        for tensor, _ in before:
            tensor.data = tensor.data.float()
        model.eval()
        yield
    finally:
        for tensor, dtype in before:
            tensor.data = tensor.data.to(dtype)
        model.train(training)


@torch.no_grad()
def _log_probabilities(model: Model, ids: list[int]) -> torch.Tensor:
    inputs = torch.tensor([ids], device=model.device)
    logits: torch.Tensor = model(input_ids=inputs, use_cache=False).logits[0]
    return logits.log_softmax(-1)


def _compare(model: torch.Tensor, base: torch.Tensor) -> torch.Tensor:
    """The five figures of `Drift`, each summed over positions."""
    if model.shape != base.shape:
        raise UndermarkError(
            f"the model has {model.shape[-1]} tokens and the base {base.shape[-1]}; "
            "give the base that the model was made from"
        )
    top, base_top = model.topk(5).indices, base.topk(5).indices
    chance = base.exp()
    sums = [
        (chance * (base - model)).sum(),
        (top[:, 0] == base_top[:, 0]).sum(),
        (top[:, :, None] == base_top[:, None, :]).sum() / 5,
        -(model.exp() * model).sum(),
        -(chance * base).sum(),
    ]
    return torch.tensor([each.item() for each in sums], dtype=torch.float64)
