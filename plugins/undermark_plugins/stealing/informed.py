"""Scores for an attacker who knows the scheme, and so counts under its real contexts.

It takes each seed to be a run of tokens somewhere in the scheme's window, and weighs each run's
evidence by how often that run seems to be the seed.
"""

import math
from collections.abc import Sequence

import numpy as np

from undermark.text.protocols import Ids, TextScheme, Words
from undermark_plugins.stealing import counts
from undermark_plugins.stealing.counts import Corpus, Table
from undermark_plugins.stealing.steering import Dense

_SYMBOLS = 3
_DOUBT = 0.5  # added to counts, so that a rare event says less than a common one
_GAIN = 2  # a green token is about three times as frequent, which should score 1
_FEW, _LEAST_SWAY = 10, 1e-3
_LONGEST_LEAD = 4


def run_length(scheme: TextScheme) -> int:
    """How many earlier tokens make a seed, from how many seeds three tokens can give."""
    random = np.random.default_rng(0)
    symbols = random.integers(2**64, size=_SYMBOLS, dtype=np.uint64)
    window = random.choice(symbols, (scheme.context + 1, 20_000))
    seeds = len(np.unique(scheme.seeds(list(window))))
    if scheme.context and seeds == len(np.unique(counts.in_order(list(window[:-1])))):
        return scheme.context
    return min(max(1, scheme.context), max(1, math.ceil(math.log(seeds, _SYMBOLS) - 1e-9)))


def runs(before: Sequence[Words], length: int) -> list[Words]:
    return [counts.in_order(before[at : at + length]) for at in range(len(before) - length + 1)]


class SeedScores:
    def __init__(
        self,
        marked: Sequence[Ids],
        unmarked: Sequence[Ids],
        vocabulary: int,
        scheme: TextScheme,
        lead: float,
    ) -> None:
        self.width, self.run, self._lead = max(1, scheme.context), run_length(scheme), lead
        self._vocabulary = vocabulary
        corpora = Corpus(marked, self.width), Corpus(unmarked, self.width)
        seen, plain = (
            corpus.events([[run] for run in runs(corpus.before, self.run)]) for corpus in corpora
        )
        events, times, expected = counts.compare(seen, plain, least=1)
        self._evidence = Table(events, _GAIN * (times - expected) / (times + expected + _DOUBT))
        # After a run that is often the seed, marked tokens agree with each other more than they
        # do with unmarked ones. After any other run this excess is about 0.
        contexts, sizes = counts.tally(events & ~counts.TOKEN_MASK)
        each = np.repeat(np.arange(len(contexts)), sizes)
        excess = np.bincount(each, times * (times - 1 - expected) / (times + expected))
        self._sway = Table(contexts, (excess / (np.bincount(each, times) + _FEW)).clip(min=0) ** 2)
        # Where seeds are long runs, known ones are rare, so the text must be led into them.
        self._phrases = {
            length: counts.tally(
                corpora[0].events([[counts.in_order(corpora[0].before[-length:])]])
            )[0]
            for length in range(1, min(self.run, _LONGEST_LEAD + 1))
            if self.run == self.width
        }

    def __call__(self, context: Ids) -> Dense:
        before = list(counts.codes(context).T)
        dense = np.zeros((len(context), self._vocabulary), np.float32)
        for length, events in self._phrases.items():
            rows, places = counts.matching(events, counts.in_order(before[-length:]))
            dense[rows, counts.tokens_of(events[places])] = self._lead * length / self.run
        possible = runs(before, self.run)
        sway = np.array([self._sway.lookup(run) for run in possible]) + _LEAST_SWAY
        for run, weight in zip(possible, sway / sway.sum(axis=0), strict=True):
            rows, tokens, scores = self._evidence.following(run)
            dense[rows, tokens] += weight[rows] * scores
        if 1 < self.run < self.width:  # such a seed lasts, and a repeated pair adds nothing
            recent = (context >= 0) & (context < self._vocabulary)
            dense[np.nonzero(recent)[0], context[recent]] = 0
        return dense.clip(0, 1, out=dense)
