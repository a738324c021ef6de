"""The ambient mark's two exams: free text, and single tokens after passages."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from undermark.code.suspects import Exchange, Query, Reply
from undermark.config import build
from undermark.marks import Direction, Exam
from undermark.marks.format2 import passage_gains
from undermark_plugins.ambient.plan import FEATURES, AmbientPlan, feature_label

if TYPE_CHECKING:
    from torch import Tensor

    from undermark.marks import Reference
    from undermark_plugins.free_text.fitting import Fit
    from undermark_plugins.free_text.plan import Calibration

_COMMON_TOKEN = 100.0
_COMMON_TOKEN_UNSCALED = 10.0
"""A token counts half once the variance of its count reaches this, since the suspect's own taste
for it then hides its lean. In a plan of version 1, nothing else holds common tokens back."""
_FAINT = 0.01
_SHARED_IN_PASSAGES = 0.4
"""Less than its part of the mark, since log-probabilities show thousands of tokens' own leans."""


def exams(stored: Mapping[str, Any], chat: bool) -> list[Exam]:
    plan, free = build(AmbientPlan, stored, "ambient"), []
    if text := plan.text:
        free.append(text.exam(partial(_leans, text.calibration, plan.shared), chat=chat))
    return free if chat else [*free, _passage_exam(plan)]  # A chat gives no plain continuations.


def _leans(
    calibration: Calibration, shared: float, fit: Fit, reference: Reference
) -> dict[str, float]:
    from undermark_plugins.ambient.vocabulary import texts_of, vocabulary_of

    if not shared:
        excess = fit.excess / (1 + fit.variance / _COMMON_TOKEN_UNSCALED)
        return _by_text(texts_of(reference), excess)
    vocabulary = vocabulary_of(reference, calibration)
    excess = fit.excess / (1 + fit.variance / _COMMON_TOKEN)
    own = _by_text(vocabulary.texts, vocabulary.scales * excess)
    return _joined(own, vocabulary.gather(excess).tolist(), shared)


def _by_text(texts: Sequence[str], values: Tensor) -> dict[str, float]:
    tokens, sums = (values.abs() > _FAINT).nonzero()[:, 0], defaultdict[str, float](float)
    for token, value in zip(tokens.tolist(), values[tokens].tolist(), strict=True):
        sums[texts[token]] += value
    sums.pop("", None)  # Special tokens have no lean.
    return sums


def _joined(own: Mapping[str, float], features: Sequence[float], shared: float) -> dict[str, float]:
    """The readings of both parts of the lean, each weighted by its part of the mark."""
    parts = own, {feature_label(index): value for index, value in enumerate(features)}
    joined = defaultdict[str, float](float)
    for part, share in zip(parts, (1 - shared, shared), strict=True):
        if length := math.hypot(*part.values()):
            for label, value in part.items():
                joined[label] += math.sqrt(share) * value / length
    return joined


def _passage_exam(plan: AmbientPlan) -> Exam:
    expected = [top for each in plan.passages for top in each.expected]

    def read(exchanges: Sequence[Exchange], _: object) -> Direction:
        # An end of text is an empty reply, whose log-probabilities still tell.
        replies = (
            Reply("", x.reply.top) if x.reply.top and x.reply.error else x.reply for x in exchanges
        )
        gains = passage_gains(zip(expected, replies, strict=False), plan.damping)
        if not plan.shared:
            return Direction(gains)
        return Direction(_joined(gains, _by_feature(gains, plan.signs), _SHARED_IN_PASSAGES))

    queries = [Query(each.text[:cut], 1) for each in plan.passages for cut in each.cuts]
    return Exam(queries, read, looks=(256, 1024), through_chat=False, pace=4, sample=1024)


def _by_feature(gains: Mapping[str, float], signs: Mapping[str, str]) -> list[float]:
    """The signs of a token's features stand in for the features, which need the reference."""
    import numpy as np

    known = [text for text in gains if text in signs]
    if not known:
        return []
    packed = b"".join(bytes.fromhex(signs[text]).ljust(FEATURES // 8, b"\0") for text in known)
    bits = np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(len(known), FEATURES)
    # With the mean taken out, a feature that no token has, or that all have, counts for nothing.
    values = np.array([gains[text] for text in known])
    features: list[float] = (values @ (bits - bits.mean(0))).tolist()
    return features
