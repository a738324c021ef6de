"""Adds sites to sources until an SPT has as many as are wanted."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from random import Random

from attrs import evolve

from undermark.code.protocols import SPT, Augmenter
from undermark.code.source import Source
from undermark.errors import UndermarkError

# A source keeps its tree, which is many times its size. Above this, each is parsed again instead.
_MOST_BYTES_WITH_TREES = 2**21


def augment(
    sources: Sequence[Source], spt: SPT, augmenter: Augmenter, wanted: int, random: Random
) -> Iterator[Source]:
    """Every source once, in order, with sites added until together they hold `wanted`.

    Sources without a site get one first, and none gets a second before the others have had a
    turn. If no source can take another site, the total stays short.
    """
    grown, handle = _copies(sources)
    counts = [_count(handle(source), spt) for source in grown]
    missing = wanted - sum(counts)
    order = random.sample(range(len(grown)), len(grown))
    turns = deque(sorted(order, key=lambda index: counts[index] > 0))
    while missing > 0 and turns:
        index = turns.popleft()
        if larger := augmenter.augment(handle(grown[index]), spt, random):
            grown[index] = handle(larger)
            missing -= 1
            turns.append(index)
    return iter(grown)


def augment_to_rate(
    sources: Sequence[Source], spt: SPT, augmenter: Augmenter, rate: float, random: Random
) -> Iterator[Source]:
    """Every source once, in order, with sites added until a share `rate` of them holds one."""
    if not 0 <= rate <= 1:
        raise UndermarkError(f"a rate must lie between 0 and 1, such as 0.025, not {rate}")
    grown, handle = _copies(sources)
    bare = [index for index, source in enumerate(grown) if not _count(handle(source), spt)]
    missing = math.ceil(round(rate * len(grown), 6)) - (len(grown) - len(bare))
    random.shuffle(bare)
    while missing > 0 and bare:
        index = bare.pop()
        if larger := augmenter.augment(handle(grown[index]), spt, random):
            grown[index] = handle(larger)
            missing -= 1
    return iter(grown)


def _copies(sources: Sequence[Source]) -> tuple[list[Source], Callable[[Source], Source]]:
    """Copies to work on, and what to pass one through so that only a small corpus keeps trees."""
    small = sum(len(each.data) for each in sources) <= _MOST_BYTES_WITH_TREES
    return list(map(evolve, sources)), (lambda source: source) if small else evolve


def _count(source: Source, spt: SPT) -> int:
    return sum(1 for _ in spt.sites(source))
