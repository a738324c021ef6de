import json

import numpy as np
import pytest
import torch

from undermark.code.suspects import Exchange
from undermark.config import build
from undermark.errors import UndermarkError
from undermark.marks import nulls
from undermark.models.local import LocalModel
from undermark_plugins.ambient import Ambient
from undermark_plugins.ambient.lean import lean_change
from undermark_plugins.ambient.plan import AmbientPlan
from undermark_plugins.ambient.vocabulary import vocabulary_of


@pytest.fixture
def stored(marked):
    return json.loads(json.dumps(marked.claim.mark("ambient").plan))


@pytest.fixture
def vocabulary(marked, stored):
    return vocabulary_of(marked.reference, build(AmbientPlan, stored).text.calibration)


def z_of_each_part(marked, reading):
    shared = {label: x for label, x in reading.r.items() if label.startswith("<feature ")}
    own = {label: x for label, x in reading.r.items() if label not in shared}
    return [nulls.projection(marked.claim.draws("ambient"), part) for part in (own, shared)]


def test_free_text_shows_both_parts_of_the_lean(marked, stored):
    free, _ = Ambient.exams(stored, 2, False)
    asked = free.queries[:160]
    replies = LocalModel.load(str(marked.done.out), temperature=1, seed=0).complete(asked)
    reading = free.read([*map(Exchange, asked, replies)], marked.reference)
    assert min(z_of_each_part(marked, reading)) > 3


def test_passages_show_both_parts_with_no_reference(marked, stored):
    _, exam = Ambient.exams(stored, 2, False)
    replies = LocalModel.load(str(marked.done.out)).complete(exam.queries)
    assert min(z_of_each_part(marked, exam.read([*map(Exchange, exam.queries, replies)], None))) > 3


def test_reading_the_shared_part_is_the_transpose_of_embedding_it(vocabulary):
    dice = torch.Generator().manual_seed(0)
    numbers, values = (torch.randn(size, generator=dice) for size in vocabulary.columns.shape)
    expected = float(vocabulary.spread(numbers) @ values)
    assert float(numbers @ vocabulary.gather(values)) == pytest.approx(expected, rel=1e-3)


def test_a_plan_of_version_1_gets_the_lean_that_its_reading_looks_for(marked, vocabulary):
    draws = marked.claim.draws("ambient")
    _, change = lean_change(marked.reference, vocabulary, 0, [draws])
    expected = [draws.normal(text) if text else 0 for text in vocabulary.texts]
    np.testing.assert_allclose(change.left[:, 0], expected, rtol=1e-5)


def test_special_tokens_get_no_lean(marked, vocabulary):
    _, change = lean_change(marked.reference, vocabulary, 0.5, [marked.claim.draws("ambient")])
    special = marked.reference.tokenizer.all_special_ids
    assert special
    assert not change.left[special].any()


@pytest.mark.parametrize(
    "change", [{"shared": 1.5}, {"signs": {"a": "0"}}, {"signs": {"a": "00" * 65}}]
)
def test_a_plan_that_embed_could_not_have_written_is_refused(stored, change):
    with pytest.raises(UndermarkError, match="ambient"):
        Ambient.exams(stored | change, 2, False)
