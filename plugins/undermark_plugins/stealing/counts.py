"""Counts (context, token) events by sorting them.

An event is one word: a hash of the context in the high bits, and the token in the low bits.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from attrs import frozen

from undermark.errors import UndermarkError
from undermark.text import fold, mix
from undermark.text.protocols import Floats, Ids, Words

TOKEN_BITS = 20
TOKEN_MASK = np.uint64(2**TOKEN_BITS - 1)
_SEARCHES = 2**10


def codes(ids: Ids) -> Words:
    """A context of one token. The sum of several is their context, regardless of order."""
    return mix(ids.astype(np.uint64) + np.uint64(2)) & ~TOKEN_MASK


def in_order(columns: Sequence[Words]) -> Words:
    """The context of several tokens' codes, where order matters."""
    return fold(columns) & ~TOKEN_MASK


class Corpus:
    """Every place in some texts that has `width` tokens before it."""

    def __init__(self, texts: Sequence[Ids], width: int) -> None:
        lengths = np.fromiter(map(len, texts), np.int64)
        ids = np.concatenate([*texts, np.empty(0, np.int64)])
        if (largest := ids.max(initial=0)) >= TOKEN_MASK:
            raise UndermarkError(f"the attack handles vocabularies of up to {TOKEN_MASK} tokens")
        count = max(0, len(ids) - width)
        coded = codes(np.arange(largest + 1)).take(ids)
        # These views run on across the ends of texts, which is cheaper than cutting them.
        self.before: list[Words] = [coded[at : at + count] for at in range(width)]
        self._tokens, self._lengths = ids[width:].view(np.uint64), lengths
        back = np.arange(1, width + 1)
        last = (np.cumsum(lengths)[:, None] - back)[back <= lengths[:, None]]
        self._astride = last[last < count]
        self._room: Words = np.empty((0, count), np.uint64)

    def frequencies(self, vocabulary: int) -> Ids:
        tokens = self._tokens.view(np.int64)
        every = np.bincount(tokens, minlength=vocabulary)
        return every - np.bincount(tokens[self._astride], minlength=len(every))

    def events(self, contexts: Sequence[Sequence[Words]], reuse: bool = False) -> Words:
        """The sorted events of every place under several contexts, each given as terms to add.

        With `reuse` they may overwrite those of the last call, since fresh memory is slow.
        """
        if not reuse or len(self._room) < len(contexts):
            self._room = np.empty((len(contexts), len(self._tokens)), np.uint64)
        events = self._room[: len(contexts)]
        for row, (first, *others) in zip(events, contexts, strict=True):
            np.add(first, self._tokens, out=row)
            for term in others:
                row += term
        events[:, self._astride] = 2**64 - 1
        flat = events.ravel()
        flat.sort()
        return flat[: len(flat) - len(events) * len(self._astride)]

    def sightings(self) -> tuple[Words, Ids]:
        """The sorted events under the whole ordered context, once for each text that has them."""
        events = np.delete(in_order(self.before) | self._tokens, self._astride)
        owners = np.repeat(np.arange(len(self._lengths)), self._lengths)
        owners = np.delete(owners[len(self.before) :], self._astride)
        order = np.argsort(events, kind="stable")
        events, owners = events[order], owners[order]
        fresh = np.ones(len(events), bool)
        fresh[1:] = (events[1:] != events[:-1]) | (owners[1:] != owners[:-1])
        return events[fresh], owners[fresh]


def _runs(events: Words, least: int) -> tuple[Ids, Ids]:
    """The start and length of each run of equal events: all, or if `least` is 2 the longer ones."""
    same = np.zeros(len(events) + 1, bool)
    np.equal(events[1:], events[:-1], out=same[1:-1])
    if least == 1:
        edges = np.flatnonzero(~same)
        return edges[:-1], np.diff(edges)
    edges = np.flatnonzero(same[1:] != same[:-1])
    return edges[::2], edges[1::2] - edges[::2] + 1


def tally(events: Words, least: int = 1) -> tuple[Words, Ids]:
    """The sorted events that occur at least once or twice, as `least` says, and their counts."""
    starts, lengths = _runs(events, least)
    return events[starts], lengths


def _search(events: Words, wanted: Words) -> Ids:
    """`searchsorted` for sorted words. A few at a time search a slice, which stays in the cache."""
    edges = [*events.searchsorted(wanted[::_SEARCHES]).tolist(), len(events)]
    places = np.empty(len(wanted), np.int64)
    for i, (start, end) in enumerate(pairwise(edges)):
        few = slice(i * _SEARCHES, (i + 1) * _SEARCHES)
        np.add(events[start:end].searchsorted(wanted[few]), start, out=places[few])
    return places


def occurrences(events: Words, wanted: Words) -> Ids:
    """How often each wanted event is among the events. Both are sorted."""
    if not 0 < len(events) < 64 * len(wanted):  # for so few, a second search beats a pass over all
        return np.searchsorted(events, wanted, "right") - np.searchsorted(events, wanted)
    starts, lengths = _runs(events, least=2)
    times = np.ones(len(events), np.int32)
    times[starts] = lengths
    places = _search(events[:-1], wanted)
    return np.where(events[places] == wanted, times[places], 0)


def extent(events: Words, contexts: Words) -> tuple[Ids, Ids]:
    """Where each context's events start and end among the sorted events."""
    return np.searchsorted(events, contexts), np.searchsorted(events, contexts | TOKEN_MASK)


def compare(marked: Words, unmarked: Words, least: int) -> tuple[Words, Ids, Floats]:
    """The marked events, their counts, and the counts that their unmarked frequencies predict."""
    events, times = tally(marked, least)
    usual = occurrences(unmarked, events)
    shared = np.flatnonzero(usual)
    contexts, sizes = tally(events[shared] & ~TOKEN_MASK)
    seen, plain = (
        _search(e, contexts | TOKEN_MASK) - _search(e, contexts) for e in (marked, unmarked)
    )
    expected = np.zeros(len(events))
    expected[shared] = usual[shared] * np.repeat(seen, sizes) / np.repeat(plain, sizes)
    return events, times, expected


def matching(events: Words, contexts: Words) -> tuple[Ids, Ids]:
    """All the sorted events in any of the contexts: the context's index, and the event's."""
    start, end = extent(events, contexts)
    sizes = end - start
    rows = np.repeat(np.arange(len(contexts)), sizes)
    return rows, np.arange(len(rows)) + np.repeat(start - np.cumsum(sizes) + sizes, sizes)


def tokens_of(events: Words) -> Ids:
    return (events & TOKEN_MASK).astype(np.int64)


@frozen
class Table:
    """A score for each of some sorted events. Every other event scores 0."""

    events: Words
    scores: Floats

    def following(self, contexts: Words) -> tuple[Ids, Ids, Floats]:
        """Each context's index, tokens and their scores, as three parallel arrays."""
        rows, places = matching(self.events, contexts)
        return rows, tokens_of(self.events[places]), self.scores[places]

    def lookup(self, events: Words) -> Floats:
        if not len(self.events):
            return np.zeros(len(events))
        places = np.searchsorted(self.events, events).clip(max=len(self.events) - 1)
        return np.where(self.events[places] == events, self.scores[places], 0.0)
