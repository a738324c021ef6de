"""Plans the ambient mark, and gives its lean as a change to the output layer.

Its methods import torch when they are called, so that bad input is refused before that wait.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from attrs import asdict

from undermark.code.corpus import read_corpus
from undermark.config import build
from undermark.marks import Noise, Plan
from undermark_plugins.ambient.plan import AmbientPlan
from undermark_plugins.free_text.prompts import code_openings, read_pool

if TYPE_CHECKING:
    from undermark.marks import Draws, Job, Request
    from undermark_plugins.ambient import Ambient

_SHARE = 2.0
"""Against 1 for the weights mark. A lean is the better at outliving merging and distillation."""
_SHARED = 2 / 3
_SOURCES = 16
_OLD_SAMPLES = 48
_DAMPING = 8.0
"""A model that is trained on the marked one's text inherits the leans of common tokens alone."""


class AmbientDraft:
    def __init__(self, options: Ambient, request: Request) -> None:
        self._options, self._pool = options, read_pool(options.prompts)
        # A student inherits the lean on the kind of text that it learns from, so the passages are
        # in the owner's languages. Nothing else is taken from the corpus.
        if request.corpus:
            sources = read_corpus(
                request.corpus, field=request.field, language=request.language, mixed=True
            )
            self._openings = code_openings({x.language.name for x in islice(sources, _SOURCES)})
        elif options.prompts:
            self._openings = list(self._pool.prompts)
        else:
            self._openings = code_openings([request.language or ""])

    def plans(self, job: Job) -> Sequence[Plan]:
        from undermark_plugins.ambient.passages import write_passages
        from undermark_plugins.ambient.vocabulary import vocabulary_of
        from undermark_plugins.free_text import planning

        texts, random = planning.text_plans(job, self._pool), planning.secret_random()
        passages = write_passages(job.reference, self._openings, self._options.passages, random)
        expected = (token for each in passages for top in each.expected for token, _ in top)
        signs = vocabulary_of(job.reference, texts[0].calibration).signs(expected)
        return [asdict(AmbientPlan(passages, _DAMPING, text, _SHARED, signs)) for text in texts]

    def embed(self, job: Job, keyed: Sequence[tuple[Plan, Draws]]) -> Noise:
        from undermark_plugins.ambient.lean import lean_change, sparing
        from undermark_plugins.ambient.vocabulary import vocabulary_of
        from undermark_plugins.free_text.plan import Calibration, Sample
        from undermark_plugins.free_text.planning import held_out_text

        plan = build(AmbientPlan, keyed[0][0], "ambient")  # All keys share one calibration.
        if plan.text:
            calibration, texts = plan.text.calibration, held_out_text(job.reference, plan.text)
        else:  # This is a further copy under an old record.
            samples = (Sample(x.text[:8], x.text[8:], False) for x in plan.passages[:_OLD_SAMPLES])
            calibration, texts = Calibration("", tuple(samples)), {}
        vocabulary, keys = vocabulary_of(job.reference, calibration), [x for _, x in keyed]
        name, change = lean_change(job.reference, vocabulary, plan.shared, keys)
        deltas = {name: lambda: sparing(change, job.neutral_tokens)}
        return Noise(deltas, _SHARE, self._options.ambient, texts)
