"""Stops a spoof from becoming a copy of a reply, which would be no forgery."""

from collections.abc import Callable, Sequence

import numpy as np

from undermark import text
from undermark.text.protocols import Ids
from undermark_plugins.stealing import counts

_CONTEXT = 4


class Quotes:
    def __init__(self, replies: Sequence[Ids], most: int) -> None:
        self._events, self._owners = counts.Corpus(replies, _CONTEXT).sightings()
        self._replies, self._most = len(replies), most

    def watcher(self) -> Callable[[Ids], tuple[Ids, Ids]]:
        """For one batch, step by step: the rows and next tokens that would take too much."""
        taken: Ids | None = None
        rows = tokens = owners = np.empty(0, np.int64)

        def forbidden(ids: Ids) -> tuple[Ids, Ids]:
            nonlocal taken, rows, tokens, owners
            if taken is None:
                taken = np.zeros((len(ids), self._replies), np.int64)
            chosen = ids[rows, -1] == tokens
            taken[rows[chosen], owners[chosen]] += 1
            context = counts.in_order(list(counts.codes(text.trailing(ids, _CONTEXT)).T))
            rows, places = counts.matching(self._events, context)
            tokens, owners = counts.tokens_of(self._events[places]), self._owners[places]
            spent = taken[rows, owners] >= self._most
            return rows[spent], tokens[spent]

        return forbidden
