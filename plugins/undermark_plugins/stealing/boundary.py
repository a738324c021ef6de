"""Forges with verdicts alone.

A real reply is put before the spoof, and the front is cut off until the text just fails. It then
passes with one more token exactly if that token is green.
"""

from collections.abc import Callable, Generator, Sequence

import numpy as np
import torch
from attrs import frozen

from undermark.text.protocols import Flags, Ids, Steer
from undermark_plugins.stealing.probing import Asker, force, shortlist

# Yields texts, is sent whether each passed, and returns a token.
Search = Generator[Ids, bool, int]


class _Edge:
    """One spoof's reply, and where to cut so that it and the spoof just fail."""

    def __init__(self, reply: Ids, probes: int) -> None:
        self._reply, self.left = reply, probes
        self._front: int | None = None

    def search(self, written: Ids, tokens: list[int]) -> Search:
        """The first of the tokens that is green, or the one in hand when the probes run out."""
        text = np.concatenate([self._reply, written])
        if self._front is None:
            passing, failing = 0, len(text)
            while failing - passing > 1 and self.left:
                middle = (passing + failing) // 2
                passing, failing = (middle, failing) if (yield text[middle:]) else (passing, middle)
            self._front = failing
        for token in tokens:
            longer = np.append(text, token)
            if not self.left:
                return token
            if (yield longer[self._front :]):
                self._front += 1
                while self.left and (yield longer[self._front :]):
                    self._front += 1
                return token
        self._front = None
        return tokens[0]


@frozen
class EdgeProber(Asker):
    verdicts: Callable[[Sequence[Ids]], Flags]
    replies: Sequence[Ids]

    def spoofer(self, seed: int) -> Steer:
        learned, random = self.forger.spoofer(seed), np.random.default_rng(seed)
        start = 0
        edges: list[_Edge] = []

        def steer(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            nonlocal start
            logits = learned(ids, logits)
            if not edges:
                start, chosen = ids.shape[1], random.integers(len(self.replies), size=len(ids))
                edges.extend(_Edge(self.replies[i], self.probes) for i in chosen)
            written = ids[:, start:].cpu().numpy()
            rows = [row for row, edge in enumerate(edges) if edge.left]
            if written.shape[1] < self.context or not rows:
                return logits
            tokens = shortlist(logits, random).tolist()
            searches = {row: edges[row].search(written[row], tokens[row]) for row in rows}
            texts = {row: next(search) for row, search in searches.items()}
            while texts:
                for row, passed in zip([*texts], self.verdicts([*texts.values()]), strict=True):
                    edges[row].left -= 1
                    try:
                        texts[row] = searches[row].send(passed)
                    except StopIteration as found:
                        force(logits, row, found.value)
                        del texts[row]
            return logits

        return steer
