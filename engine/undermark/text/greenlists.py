"""Colours tokens. Generation and detection both come here, so they cannot disagree."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from undermark.text.hashing import derive, fold, siphash
from undermark.text.protocols import Flags, ForeignScheme, Ids, LayeredScheme, TextScheme, Words

Draws = NDArray[np.uint32]
_MANY_TOKENS, _MOST_KEPT_CODES = 2**13, 2**19


class GreenLists:
    """The green lists of one secret.

    Codes and colours have independent keys. So however a scheme picks seeds from the codes,
    distinct (seed, token) pairs are green independently, each with probability gamma.
    """

    def __init__(self, scheme: TextScheme, secret: bytes) -> None:
        self.scheme = scheme
        self._foreign = scheme if isinstance(scheme, ForeignScheme) else None
        self._code_key = derive(secret, "codes")
        self._kept_codes = np.empty(0, np.uint64)
        self._colour_key = derive(secret, "colours")
        # An odd multiplier permutes the draws, so one hash serves all of a scheme's keys.
        self._multipliers = np.frombuffer(derive(secret, "keys", 4 * scheme.keys), "<u4") | 1
        if self._foreign:
            self._multipliers = np.ones(1, np.uint32)
        self._threshold = np.uint32(scheme.gamma * 2**32)
        self.trace: GreenLists | None = None
        if isinstance(scheme, LayeredScheme):
            self.trace = GreenLists(scheme.trace, derive(secret, "trace", 32))

    def codes(self, ids: Ids) -> Words:
        """Tokens as the scheme sees them."""
        words = ids.astype(np.uint64)
        if self._foreign:
            return words
        if ids.size < _MANY_TOKENS or (largest := int(words.max())) >= _MOST_KEPT_CODES:
            return siphash(self._code_key, words)
        kept = self._kept_codes
        if largest >= len(kept):
            every = np.arange(1 << largest.bit_length(), dtype=np.uint64)
            kept = self._kept_codes = siphash(self._code_key, every)
        return kept[ids]

    def pairs(self, window: Sequence[Words]) -> Words:
        """A word that names the (seed, token) pair at each place of a window of codes."""
        seeds = self.scheme.seeds(window)
        return seeds * np.uint64(2**32) + window[-1] if self._foreign else fold([seeds, window[-1]])

    def draws(self, pairs: Words) -> Draws:
        """The random number that decides each pair's colour under every key."""
        if not self._foreign:
            return siphash(self._colour_key, pairs).astype(np.uint32)
        green = self._foreign.green(*np.divmod(pairs.ravel(), np.uint64(2**32)))
        return np.where(green, np.uint32(0), self._threshold).reshape(pairs.shape)

    def green(self, draws: Draws, keys: Ids | int) -> Flags:
        """The colours under the given keys, which broadcast against `draws`."""
        green: Flags = draws * self._multipliers[keys] < self._threshold
        return green

    def next_green(self, context: Ids, tokens: Ids, keys: Ids) -> Flags:
        """Which of each row's `tokens` are green after its `context`, under its key."""
        width = context.shape[1]
        codes = self.codes(np.concatenate([context, tokens], axis=1))
        window = [*(codes[:, i : i + 1] for i in range(width)), codes[:, width:]]
        return self.green(self.draws(self.pairs(window)), keys[:, None])
