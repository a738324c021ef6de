"""Checks for text schemes, and for attacks on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from undermark.registry import SCHEMES
from undermark.testing.components import configured, report
from undermark.text.protocols import (
    Flags,
    Floats,
    ForeignScheme,
    Ids,
    LayeredScheme,
    Loot,
    TextScheme,
    Words,
)

if TYPE_CHECKING:
    from undermark.text.greenlists import GreenLists
    from undermark.text.protocols import Steer, TextAttack

_SECRET = bytes(range(32))
_VOCABULARY = 1000
_ROWS, _CANDIDATES = 200, 20
_FEW_TOKENS = 24
"""A vocabulary in which a few replies show each pair of tokens many times."""


def check_text_scheme(scheme: TextScheme | type[TextScheme] | str) -> None:
    """Check a scheme's numbers, and that generation and detection would see the same seeds."""
    checked = configured(SCHEMES, scheme)
    if isinstance(checked, ForeignScheme):
        checked = checked.for_vocabulary(_VOCABULARY)
    report(checked.name, _number_faults(checked))
    report(checked.name, _seed_faults(checked))
    report(name := checked.name, _colour_faults(checked))
    if isinstance(checked, LayeredScheme):
        report(name, _layer_faults(checked))
        check_text_scheme(checked.trace)


def _layer_faults(scheme: LayeredScheme) -> Iterator[str]:
    if not scheme.sharpen > 0:
        yield "sharpen must be above 0"
    if scheme.trace.keys != 1:
        yield "its trace must have one key"


def _number_faults(scheme: TextScheme) -> Iterator[str]:
    if not 0 < getattr(scheme, "gamma", 0) < 1:
        yield "gamma must lie between 0 and 1"
    if not getattr(scheme, "delta", 0) > 0:
        yield "delta must be above 0"
    for name, least in (("keys", 1), ("candidates", 0), ("context", 0)):
        if type(value := getattr(scheme, name, None)) is not int or value < least:
            yield f"{name} must be a whole number, {least} or more"


def _seed_faults(scheme: TextScheme) -> Iterator[str]:
    import numpy as np

    random, foreign = np.random.default_rng(0), isinstance(scheme, ForeignScheme)
    shape = (_ROWS, _CANDIDATES)
    # Generation tries many tokens after each context. Detection has one at each place.
    shapes = [(_ROWS, 1)] * scheme.context + [shape]
    window = [
        random.integers(_VOCABULARY if foreign else 2**64, size=s, dtype="u8") for s in shapes
    ]
    flat = [np.broadcast_to(column, shape).flatten() for column in window]
    given = [column.copy() for column in window]
    seeds = scheme.seeds(given)
    if not isinstance(seeds, np.ndarray) or seeds.dtype != np.uint64:
        yield "seeds must give an array of uint64"
        return
    if not all(map(np.array_equal, given, window)):
        yield "seeds changes the arrays that it is given"
    if seeds.shape not in ((_ROWS, 1), shape):
        yield f"seeds gives the shape {seeds.shape} for a window that broadcasts to {shape}"
        return
    some = random.permutation(_ROWS * _CANDIDATES)[:_ROWS]
    alone = scheme.seeds([column[some] for column in flat])
    if not np.array_equal(alone, np.broadcast_to(seeds, shape).ravel()[some]):
        yield "a seed depends on more than its own window, so detection would not find the mark"
    if foreign and (scheme.keys != 1 or seeds.max() >= 2**32):
        yield "a scheme with its own green lists must have one key, and seeds of 32 bits"


def _colour_faults(scheme: TextScheme) -> Iterator[str]:
    import numpy as np

    from undermark.text.greenlists import GreenLists

    lists = GreenLists(scheme, _SECRET)
    ids = np.random.default_rng(0).integers(_VOCABULARY, size=(scheme.context + 1, 2000))
    pairs = np.unique(lists.pairs(list(lists.codes(ids))))
    if abs(_z(green := lists.green(lists.draws(pairs), 0), scheme.gamma)) > 5:
        yield f"{green.mean():.0%} of tokens are green, not gamma, so p-values would be wrong"


def _z(green: Flags, gamma: float) -> float:
    spread = (max(green.size, 1) * gamma * (1 - gamma)) ** 0.5
    return float((green.sum() - gamma * green.size) / spread)


class _PreviousToken:
    """The scheme that is easiest to steal."""

    name: ClassVar[str] = "previous-token"
    gamma, delta, keys, candidates, context = 0.25, 4.0, 1, 0, 1

    def seeds(self, window: Sequence[Words]) -> Words:
        return window[0]


def text_attack_faults(attack: TextAttack) -> Iterator[str]:
    import numpy as np
    import torch

    from undermark.text.greenlists import GreenLists

    scheme = _PreviousToken()
    lists = GreenLists(scheme, _SECRET)

    def mark(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        tokens, keys = np.indices(logits.shape)[1], np.zeros(len(ids), np.int64)
        green = lists.next_green(ids[:, -1:].numpy(), tokens, keys)
        return logits + scheme.delta * torch.from_numpy(green)

    def detector(texts: Sequence[Ids]) -> Floats:
        return np.array([_z(_greens(lists, text), scheme.gamma) for text in texts])

    def verdicts(texts: Sequence[Ids]) -> Flags:
        return detector(texts) > 4

    marked, unmarked = _write(mark, 200), _write(lambda _, logits: logits, 200)
    loot = Loot(list(marked.copy()), list(unmarked.copy()), _FEW_TOKENS, scheme, detector, verdicts)
    forger = attack.steal(loot)
    try:
        spoofed, scrubbed = _write(forger.spoofer(0), 16), _write(forger.scrubber(), 16)
    except _BadLogits:
        yield "a processor must give logits of the same shape, with a finite greatest in each row"
        return
    if not (np.array_equal(loot.marked, marked) and np.array_equal(loot.unmarked, unmarked)):
        yield "it changes the texts that it is given"
    if detector(list(spoofed)).mean() < 1:
        yield "its spoofer does not favour green tokens, even where the previous token is the seed"
    if detector(list(scrubbed)).mean() > -1:
        yield "its scrubber does not avoid green tokens, even where the previous token is the seed"


def _greens(lists: GreenLists, text: Ids) -> Flags:
    codes = lists.codes(text)
    return lists.green(lists.draws(lists.pairs([codes[:-1], codes[1:]])), 0)


class _BadLogits(Exception):
    pass


def _write(steer: Steer, rows: int) -> Ids:
    """What a model with no preferences writes when it is steered."""
    import torch

    random = torch.Generator().manual_seed(0)
    ids = torch.randint(_FEW_TOKENS, (rows, 1), generator=random)
    for _ in range(50):
        logits = steer(ids, torch.zeros(rows, _FEW_TOKENS))
        if logits.shape != (rows, _FEW_TOKENS) or not logits.amax(1).isfinite().all():
            raise _BadLogits
        ids = torch.cat([ids, logits.softmax(1).multinomial(1, generator=random)], dim=1)
    return ids.numpy()
