"""Adds sites to sources until an SPT has as many as are wanted."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from random import Random

from attrs import evolve

from undermark.code.protocols import SPT, Augmenter
from undermark.code.source import Source
from undermark.errors import UndermarkError


def augment(
    sources: Sequence[Source], spt: SPT, augmenter: Augmenter, wanted: int, random: Random
) -> Iterator[Source]:
    """Every source once, in order, with sites added until together they hold `wanted`.

    Sources without a site get one first, and none gets a second before the others have had a
    turn. If no source can take another site, the total stays short.
    """
    grown = list(sources)
    counts = [_count(source, spt) for source in sources]
    missing = wanted - sum(counts)
    order = random.sample(range(len(grown)), len(grown))
    turns = deque(sorted(order, key=lambda index: counts[index] > 0))
    while missing > 0 and turns:
        index = turns.popleft()
        if larger := _with_a_site(grown[index], spt, augmenter, random):
            grown[index] = larger
            missing -= 1
            turns.append(index)
    return iter(grown)


def augment_to_rate(
    sources: Sequence[Source], spt: SPT, augmenter: Augmenter, rate: float, random: Random
) -> Iterator[Source]:
    """Every source once, in order, with sites added until a share `rate` of them holds one."""
    if not 0 <= rate <= 1:
        raise UndermarkError(f"a rate must lie between 0 and 1, such as 0.025, not {rate}")
    grown = list(sources)
    bare = [index for index, source in enumerate(sources) if not _count(source, spt)]
    missing = math.ceil(round(rate * len(grown), 6)) - (len(grown) - len(bare))
    random.shuffle(bare)
    while missing > 0 and bare:
        index = bare.pop()
        if larger := _with_a_site(grown[index], spt, augmenter, random):
            grown[index] = larger
            missing -= 1
    return iter(grown)


# A source keeps its tree, which is many times its size. Working on copies lets each tree go.
def _count(source: Source, spt: SPT) -> int:
    return sum(1 for _ in spt.sites(evolve(source)))


def _with_a_site(source: Source, spt: SPT, augmenter: Augmenter, random: Random) -> Source | None:
    larger = augmenter.augment(evolve(source), spt, random)
    return larger and evolve(larger)
