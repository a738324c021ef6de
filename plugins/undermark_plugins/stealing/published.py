"""The scores of Jovanović, Staab and Vechev (2024): frequency ratios under subsets of a context."""

from functools import cached_property
from itertools import combinations

import numpy as np

from undermark.text.protocols import Floats, Ids, Loot, Words
from undermark_plugins.stealing import counts
from undermark_plugins.stealing.counts import Corpus, Table
from undermark_plugins.stealing.steering import Dense

_FULL, _DECISIVE, _EMPTY = np.array([2, 1, 0.5]) / 3.5
_CLIP = 2
_RARE = 0.00007


def _score(marked: Floats, unmarked: Floats) -> Floats:
    """From a token's two frequencies. One that the unmarked corpus lacks scores highest."""
    ratio = marked / np.maximum(unmarked, 1e-30)
    return np.where(ratio >= 1, np.minimum(ratio, _CLIP) / _CLIP, 0.0)


class SubsetScores:
    def __init__(self, loot: Loot, width: int) -> None:
        self.width = width
        corpora = Corpus(loot.marked, width), Corpus(loot.unmarked, width)
        self._tables = {size: _table(*corpora, size) for size in {1, min(2, width), width}}
        marked, unmarked = (corpus.frequencies(loot.vocabulary) for corpus in corpora)
        common = np.where(marked >= _RARE * unmarked.sum(), marked, 0)
        self._empty = _score(common / max(1, marked.sum()), unmarked / max(1, unmarked.sum()))

    def __call__(self, context: Ids) -> Dense:
        coded = counts.codes(context)
        dense = np.tile((_EMPTY * self._empty).astype(np.float32), (len(context), 1))
        rows, tokens, scores = self._tables[self.width].following(coded.sum(axis=1))
        dense[rows, tokens] += _FULL * scores
        decided, columns = np.nonzero(self._decisive(coded))
        rows, tokens, scores = self._tables[1].following(coded[decided, columns])
        dense[decided[rows], tokens] += _DECISIVE * scores
        return dense

    @cached_property
    def _squares(self) -> Floats:
        return np.concatenate([[0], np.cumsum(self._tables[1].scores ** 2)])

    def _decisive(self, coded: Words) -> np.ndarray:
        """Marks the token, if any, whose scores are the more like those of each pair it is in."""
        wins = np.ones(coded.shape, bool)
        start, end = counts.extent(self._tables[1].events, coded.ravel())
        norms = np.sqrt(self._squares[end] - self._squares[start]).reshape(coded.shape) + 1e-9
        for pair in combinations(range(self.width), 2):
            rows, tokens, scores = self._tables[2].following(coded[:, pair].sum(axis=1))
            first, second = (
                np.bincount(
                    rows,
                    scores * self._tables[1].lookup(coded[rows, i] | tokens.view(np.uint64)),
                    len(coded),
                )
                / norms[:, i]
                for i in pair
            )
            wins[:, pair[0]] &= first > second
            wins[:, pair[1]] &= second > first
        return wins


def _table(marked: Corpus, unmarked: Corpus, size: int) -> Table:
    """Scores under every unordered subset of `size` context tokens."""
    seen, plain = (
        corpus.events(list(combinations(corpus.before, size)), reuse=True)
        for corpus in (marked, unmarked)
    )
    events, times, expected = counts.compare(seen, plain, least=2)
    scores = _score(times.astype(float), expected)
    return Table(events[scores > 0], scores[scores > 0])
