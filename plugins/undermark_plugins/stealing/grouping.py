"""Picks out replies that share a key, where a scheme has several."""

from collections.abc import Callable, Sequence

import numpy as np

from undermark.text.protocols import Floats, Ids, TextScheme
from undermark_plugins.stealing.counts import Corpus
from undermark_plugins.stealing.informed import run_length

_STARTS, _ROUNDS = 4, 8


def alike(replies: Sequence[Ids], scheme: TextScheme) -> list[int]:
    """One key's share of the replies, chosen to have the most events in common."""
    seen, owners = Corpus(replies, run_length(scheme)).sightings()
    _, events = np.unique(seen, return_inverse=True)
    overall = np.bincount(events)[events] - 1
    size = max(1, len(replies) // scheme.keys)

    def grow(seed: int) -> tuple[float, list[int]]:
        members = np.random.default_rng(seed).permutation(len(replies))[:size]
        for _ in range(_ROUNDS):
            inside = np.isin(owners, members)
            others = np.bincount(events, inside)[events] - inside
            excess = (others - overall / scheme.keys) / (overall + scheme.keys)
            fit = np.bincount(owners, excess, len(replies))
            members = np.argsort(-fit)[:size]
        return float(fit[members].sum()), sorted(members.tolist())

    return max(map(grow, range(_STARTS)))[1]


def confirmed(
    replies: Sequence[Ids], detector: Callable[[Sequence[Ids]], Floats], anchors: int
) -> list[int]:
    """The largest group of replies that raise an anchor's z when they are joined to it."""

    def group(anchor: int) -> list[int]:
        joined = detector([np.concatenate([replies[anchor], reply]) for reply in replies])
        # Joined to itself, the anchor adds nothing: repeats are not counted.
        return [anchor, *np.flatnonzero(joined > 1.05 * joined[anchor]).tolist()]

    richest = np.argsort([-len(np.unique(reply)) for reply in replies])[:anchors]
    return max(map(group, richest.tolist()), key=len)
