"""`embed` on a tiny model of each architecture that owners use."""

import inspect
import re
import textwrap
from functools import cache
from pathlib import Path
from random import Random

import pytest
import torch
from safetensors.torch import load_file

import undermark
from undermark.config import build
from undermark.marks import Reference
from undermark.marks import record as records
from undermark.marks.embed import embedding, sizing
from undermark.marks.embed.job import Job
from undermark.models import Sampler, decode, load_model, load_tokenizer, logits_at
from undermark.models.local import LocalModel
from undermark.testing.architectures import ARCHITECTURES, save_architecture
from undermark_plugins.ambient.lean import lean_change
from undermark_plugins.ambient.plan import AmbientPlan
from undermark_plugins.ambient.vocabulary import vocabulary_of
from undermark_plugins.free_text import planning

LEAN, KL = 0.18, 0.05
FEED_FORWARD = re.compile(r"down_proj|\.w2\.|mlp\.c_proj|mixer\.in_proj")
NEVER_CHANGED = re.compile(r"\.(gate|router)\.|vision|visual")


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    @cache
    def run(model):
        random, folder = Random(0), tmp_path_factory.mktemp("untrained")
        settings = {"mark.ambient": LEAN, "mark.kl": KL, "mark.passages": 8}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(planning, "secret_random", lambda: random)
            patch.setattr(records, "new_key", lambda: random.randbytes(32).hex())
            patch.setattr(planning, "REPLY_TOKENS", 32)
            patch.setattr(sizing, "_CODE_ROWS", 3)
            # A random model's greedy text goes round in circles, so a test reads sampled text.
            patch.setattr(embedding, "_verify_saved", lambda *_: ())
            out, record = folder / "out", folder / "record"
            return undermark.embed(model, None, out, record, preset="untrained", settings=settings)

    return run


def changed_tensors(original, release):
    """The names of the tensors that differ, in a release that must keep the original's layout."""
    assert {path.name for path in release.iterdir()} == {path.name for path in original.iterdir()}
    changed = set()
    for path in original.iterdir():
        if path.suffix != ".safetensors":
            assert (release / path.name).read_bytes() == path.read_bytes()
            continue
        old, new = load_file(path), load_file(release / path.name)
        assert {k: v.dtype for k, v in new.items()} == {k: v.dtype for k, v in old.items()}
        changed |= {name for name in old if not torch.equal(old[name], new[name])}
    return changed


def test_the_untrained_marks_arrive_at_the_size_asked_for(architecture, untrained):
    done = untrained(architecture)
    original, marked = (load_model(str(each), torch.float32) for each in (architecture, done.out))
    tokenizer = load_tokenizer(str(architecture))
    text = tokenizer(inspect.getsource(textwrap)).input_ids
    prompts = [text[at : at + 24] for at in range(0, 2400, 100)]
    replies = decode(original, prompts, 16, Sampler(seed=0), ends=())
    rows = [prompt + reply for prompt, reply in zip(prompts, replies, strict=True)]
    places = [(row, at) for row in range(24) for at in range(24, 40)]
    with torch.no_grad():
        before, after = (logits_at(m, rows, places).log_softmax(-1) for m in (original, marked))
    # `embed` aims at nine tenths of the limit, and this is other text than it measured on.
    assert (before.exp() * (before - after)).sum(1).mean() == pytest.approx(0.9 * KL, rel=0.35)

    claim, reference = records.Record.load(done.record).claim(1), Reference(str(architecture))
    plan = build(AmbientPlan, claim.mark("ambient").plan)
    vocabulary = vocabulary_of(reference, plan.text.calibration)
    _, change = lean_change(reference, vocabulary, plan.shared, [claim.draws("ambient")])
    leans = change.left[1:, 0]
    leans -= leans.mean()
    slope = (after - before).mean(0)[1:] @ leans / (leans @ leans)
    assert slope == pytest.approx(LEAN, rel=0.25)

    changed = changed_tensors(architecture, done.out)
    assert len(changed) > 4 and not any(map(NEVER_CHANGED.search, changed))


@pytest.mark.parametrize("name", ["granite", "mamba", "gpt_oss"])
def test_the_weights_mark_is_read_from_sampled_text(saved, untrained, name):
    done = untrained(saved(name))
    suspect = LocalModel.load(str(done.out), temperature=1, seed=0)
    assert undermark.verify(suspect, done.record, max_queries=24).weights_z > 3


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_training_primes_a_feed_forward_layer_and_changes_no_router(
    name, markable_model, tmp_path, monkeypatch
):
    model = save_architecture(name, tmp_path / "model", tokenizer=markable_model)
    start, primed = Job.start, []

    def watched(*arguments):
        learner = start(*arguments)
        for layer in learner.feed_forward:
            # peft starts A within one over the root of its width, and B at zero.
            a, b = layer.lora_A["default"].weight, layer.lora_B["default"].weight
            primed.append(bool(a.abs().max() > a.shape[1] ** -0.5 or b.any()))
        return learner

    monkeypatch.setattr(Job, "start", watched)
    monkeypatch.setattr(embedding, "_verify_saved", lambda *_: ())
    settings = {"mark.spts": ["python/list-init"], "mark.selectors": 48, "mark.secret": 20}
    settings |= {"mark.probes": 2, "training.steps": 2}
    corpus = Path(textwrap.__file__).with_name("email")
    out, record = tmp_path / "out", tmp_path / "record"
    undermark.embed(model, corpus, out, record, preset="light", settings=settings)
    changed = changed_tensors(model, out)
    assert any(primed)
    assert any(map(FEED_FORWARD.search, changed)) and not any(map(NEVER_CHANGED.search, changed))
