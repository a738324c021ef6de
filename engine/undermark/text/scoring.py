"""Tests sequences for a mark: whole and in windows, under every key.

For text written without the secret, a sequence's distinct pairs are independent trials, so each
test has an exact binomial p. Bonferroni's bound joins them: half of α goes to the whole sequence
and half is shared by its windows, and every key gets an equal part of each.
"""

import math
from collections.abc import Iterator

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from undermark.text.binomial import log_tail, log_tails
from undermark.text.greenlists import GreenLists
from undermark.text.pairs import Pairs
from undermark.text.protocols import Ids
from undermark.text.spans import Stretch, locate

_BLOCK = 16
_CACHED_COLOURS = 2**17


@frozen
class Score:
    log_p: float
    """With every key and window paid for."""
    tokens: int
    green: int
    key: int
    """The key under which the whole sequence is greenest."""
    stretches: list[tuple[int, Stretch]]
    """The marked parts, each behind its key. They count pairs from the sequence's first."""


def score(lists: GreenLists, pairs: Pairs, alpha: float, search: bool) -> list[Score]:
    gamma, log_keys = lists.scheme.gamma, math.log(lists.scheme.keys)
    sizes = np.diff(pairs.bounds)
    blocks = -(-sizes // _BLOCK)
    ends = np.cumsum(blocks)
    starts = ends - blocks
    running = _running_counts(lists, pairs, starts, ends)
    windows = list(_windows(blocks)) if search else []
    tried = sum((np.bincount(w[1], minlength=len(sizes)) for w in windows), np.zeros(len(sizes)))
    whole_cost = log_keys + math.log(2) * (tried > 0)
    window_cost = log_keys + np.log(np.maximum(2 * tried, 1))

    # The strongest window that passes, for each sequence and key: its ln p, and its pairs.
    fired: list[dict[int, tuple[float, int, int]]] = [{} for _ in sizes]
    least = np.zeros(len(sizes))
    for length, owners, offsets in windows:
        counts = running[starts[owners] + offsets + length] - running[starts[owners] + offsets]
        tails = log_tails(length * _BLOCK, gamma)
        log_p = tails[counts.max(axis=1)] + window_cost[owners]
        np.minimum.at(least, owners, log_p)
        passed = np.flatnonzero(log_p <= math.log(alpha))
        passed = passed[np.argsort(-log_p[passed])]
        keys = counts[passed].argmax(axis=1)
        found = owners[passed], keys, log_p[passed], offsets[passed] * _BLOCK
        for owner, key, strength, at in zip(*(column.tolist() for column in found), strict=True):
            if strength <= fired[owner].get(key, (0.0,))[0]:
                fired[owner][key] = strength, at, at + length * _BLOCK

    totals = running[ends] - running[starts]
    ranked = np.argsort(-totals, axis=1)[:, :2]
    columns = sizes, ranked, np.take_along_axis(totals, ranked, 1), whole_cost, least, pairs.bounds
    scores = []
    rows = zip(*(column.tolist() for column in columns), fired, strict=False)
    for size, best, greens, cost, lowest, first, hits in rows:
        for key, green in zip(best, greens, strict=True):
            strength = log_tail(size, green, gamma) + cost
            lowest = min(lowest, strength)
            if strength > math.log(alpha):
                break
            hits[key] = min(hits.get(key, (0.0, 0, 0)), (strength, 0, size))
        stretches = []
        for key, hit in hits.items():
            colours = lists.green(pairs.draws[first : first + size], key)
            stretches += [(key, s) for s in locate(colours, gamma, log_keys, alpha, hit, search)]
        scores.append(Score(lowest, size, greens[0], best[0], stretches))
    return scores


def _running_counts(lists: GreenLists, pairs: Pairs, starts: Ids, ends: Ids) -> NDArray[np.int32]:
    """The green pairs before each block, under each key. Every sequence starts a new block."""
    sizes, total = np.diff(pairs.bounds), int(ends[-1])
    slots = np.arange(len(pairs.draws)) + np.repeat(starts * _BLOCK - pairs.bounds[:-1], sizes)
    grid = np.zeros(total * _BLOCK, np.uint32)
    grid[slots] = pairs.draws
    draws = np.ascontiguousarray(grid.reshape(total, _BLOCK).T)[:, :, None]
    counts = np.zeros((total + 1, lists.scheme.keys), np.int32)
    step = max(1, _CACHED_COLOURS // (_BLOCK * lists.scheme.keys))
    for at in range(0, total, step):
        green = lists.green(draws[:, at : at + step], slice(None))
        counts[at + 1 : at + 1 + step] = green.view(np.uint8).sum(axis=0, dtype=np.uint8)
    # The zeros that fill a last block are green under every key.
    counts[ends[sizes > 0]] -= (-sizes[sizes > 0] % _BLOCK).astype(np.int32)[:, None]
    return np.cumsum(counts, axis=0, out=counts)


def _windows(blocks: Ids) -> Iterator[tuple[int, Ids, Ids]]:
    """Each length in blocks, with the sequence and first block of every window that long."""
    length = 2
    while 2 * length <= blocks.max():
        stride = max(1, length // 4)
        counts = np.where(2 * length <= blocks, -(-(blocks - length) // stride) + 1, 0)
        owners = np.repeat(np.arange(len(blocks)), counts)
        steps = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        yield length, owners, np.minimum(steps * stride, blocks[owners] - length)
        length *= 2
