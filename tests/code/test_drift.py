import copy

import pytest
import torch

from undermark import UndermarkError
from undermark.code.corpus import held_out
from undermark.code.drift import drift
from undermark.code.source import Source
from undermark.models import load_model, load_tokenizer
from undermark.registry import LANGUAGES


@pytest.fixture(scope="module")
def sources():
    texts = (f"def add_{n}(x):\n    return x + {n}\n" for n in range(40))
    return [Source(text.encode(), LANGUAGES.get("python")) for text in texts]


@pytest.fixture(scope="module")
def tokenizer(tiny_model):
    return load_tokenizer(str(tiny_model))


@pytest.fixture
def base(tiny_model):
    return load_model(str(tiny_model), torch.float32)


def test_figures_agree_with_their_definitions(base, tokenizer, sources):
    model = copy.deepcopy(base)
    torch.manual_seed(0)
    model.lm_head.weight.data += 0.03 * torch.randn_like(model.lm_head.weight)
    rows = []
    for source in filter(held_out, sources):
        ids = tokenizer(source.data.decode(), return_tensors="pt").input_ids
        for ours, theirs in zip(model(ids).logits[0], base(ids).logits[0], strict=True):
            q, p = (torch.distributions.Categorical(logits=each) for each in (ours, theirs))
            common = set(ours.argsort()[-5:].tolist()) & set(theirs.argsort()[-5:].tolist())
            kl = torch.distributions.kl_divergence(p, q)
            same = ours.argmax() == theirs.argmax()
            row = (kl, same, torch.tensor(len(common) / 5), q.entropy(), p.entropy())
            rows.append([each.item() for each in row])

    found = drift(model, base, tokenizer, sources)

    figures = [found.kl, found.top1, found.top5, found.entropy, found.base_entropy]
    assert figures == pytest.approx(torch.tensor(rows).mean(0).tolist(), rel=1e-3)
    assert found.tokens == len(rows)
    assert 0 < found.top1 < 1


def test_rounding_is_not_drift_and_models_are_left_as_they_were(tiny_model, tokenizer, sources):
    narrow = load_model(str(tiny_model), torch.bfloat16).train()
    found = drift(narrow, copy.deepcopy(narrow).float(), tokenizer, sources)
    assert (found.kl, found.top1, found.top5) == (0, 1, pytest.approx(1))
    assert narrow.dtype == torch.bfloat16
    assert narrow.training


def test_reading_stops_at_the_budget(base, tokenizer, sources):
    stream = iter(sources)
    assert drift(base, base, tokenizer, stream, tokens=20).tokens == 20
    assert list(stream)


def test_training_files_are_never_read(base, tokenizer, sources):
    with pytest.raises(UndermarkError, match="no held-out file"):
        drift(base, base, tokenizer, [each for each in sources if not held_out(each)])


def test_a_base_with_another_vocabulary_is_refused(base, tokenizer, sources):
    model = copy.deepcopy(base)
    model.resize_token_embeddings(640, mean_resizing=False)
    with pytest.raises(UndermarkError, match="640 tokens and the base 600"):
        drift(model, base, tokenizer, sources)
