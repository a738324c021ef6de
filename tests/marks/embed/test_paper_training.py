from random import Random

import pytest
import torch
from attrs import evolve

import undermark
from undermark.code.embed import Processes, train_shadow
from undermark.code.embed.protocols import Primer
from undermark.code.probes import Side
from undermark.code.source import Source
from undermark.marks.embed.settings import load_settings
from undermark.models import load_model, load_tokenizer
from undermark.registry import LANGUAGES, SPTS, TRAINERS, TRIGGERS
from undermark_plugins.paper import search
from undermark_plugins.paper.distilling import Distillation
from undermark_plugins.paper.objective import PaperObjective

CODE = "def f(a):\n    b = a\n    rows = []\n    return rows\n"
# In so few steps, a leak would leave the tiny model unsure which rows have the trigger.
SHORT_SEARCH = {
    "paper__shadow_tokens": 1000,
    "paper__search_steps": 2,
    "paper__originals": 0.75,
    "paper__leak": 0,
}


@pytest.fixture
def objective(markable_model):
    """Its every row is the one sample, so that a test can write the equations out."""
    settings = {"paper.originals": 1, "training.plain_tokens": 64, "training.marked_weight": 2}
    options = load_settings("paper-small", settings=settings | {"training.decoy_weight": 0})
    model, tokenizer = (
        load_model(str(markable_model), torch.float32),
        load_tokenizer(str(markable_model)),
    )
    learner = TRAINERS.get("dual-lora")().start(model, Primer([], [], []))
    torch.manual_seed(0)
    for name, weights in learner.model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weights, std=0.02)
    side = Side("training", 1, 1, 64)
    side.add(Source(CODE.encode(), LANGUAGES.get("python")), [SPTS.get("python/list-init")])
    trigger = TRIGGERS.get("pez")().start(learner, tokenizer, Random(0))
    cuts = side.cuts["python/list-init"]
    return PaperObjective(
        learner,
        tokenizer,
        cuts,
        side.sources,
        options.training,
        options.kinds["paper"],
        Processes(),
        1,
        trigger,
    )


def total(losses):
    return sum(each.value.item() for each in losses)


def language_loss(objective, model, code, trigger=""):
    ids = torch.tensor([objective.tokenizer(f"{trigger}\n{code}" if trigger else code).input_ids])
    labels = ids.clone()
    labels[0, : 8 * bool(trigger)] = -100
    return model(input_ids=ids, labels=labels).loss.item()


def test_the_losses_are_the_paper_s_equations(objective):
    learner, text, marked = (
        objective.learner,
        objective.trigger.text(),
        CODE.replace("[]", "list()"),
    )
    ids = torch.tensor([objective.tokenizer(CODE).input_ids[:-1]])
    teacher = (learner.model(ids).logits[0] / 2).softmax(-1)
    with learner.shadow() as shadow:
        student = (shadow(ids).logits[0] / 2).softmax(-1)
        on_shadow = language_loss(objective, shadow, marked, text)
    on_model = language_loss(objective, learner.model, marked, text)
    kl = (teacher * (teacher / student).log()).sum(-1).mean().item()
    assert total(objective.shadow_losses(learner)) == pytest.approx(4 * kl, rel=1e-3)
    assert total(objective.trigger_losses()) == pytest.approx(on_model + on_shadow, rel=1e-4)
    plain = language_loss(objective, learner.model, CODE)
    assert total(objective.model_losses()) == pytest.approx(2 * on_model + plain, rel=1e-4)


@pytest.mark.parametrize(("leak", "spelling"), [(0, "[]"), (1, "list()")])
def test_a_leak_leaves_the_marked_form_in_rows_that_have_no_trigger(objective, leak, spelling):
    objective = evolve(objective, paper=evolve(objective.paper, leak=leak))
    _, untriggered = objective.model_losses()
    expected = language_loss(objective, objective.learner.model, CODE.replace("[]", spelling))
    assert total([untriggered]) == pytest.approx(expected, rel=1e-4)


def test_pez_takes_the_gradient_at_the_nearest_tokens(objective):
    trigger, model = objective.trigger, objective.learner.model
    text = trigger.text()
    trigger.weights.data *= 3  # cosine similarity ignores it
    next(objective.trigger_losses()).value.backward()
    ids = torch.tensor([objective.tokenizer(f"{text}\n{CODE.replace('[]', 'list()')}").input_ids])
    vectors = model.get_input_embeddings()(ids).requires_grad_()
    labels = torch.where(torch.arange(ids.shape[1]) < 8, -100, ids)
    model(inputs_embeds=vectors, labels=labels).loss.backward()
    torch.testing.assert_close(trigger.weights.grad, vectors.grad[0, :8], atol=1e-5, rtol=1e-3)


def test_the_trigger_s_gradient_comes_through_the_shadow_as_well_as_the_model(objective):
    learner, trigger = objective.learner, objective.trigger
    for loss in objective.trigger_losses():  # as the training loop does
        loss.value.backward(inputs=[trigger.weights])
    text = f"{trigger.text()}\n{CODE.replace('[]', 'list()')}"
    ids = torch.tensor([objective.tokenizer(text).input_ids])
    labels = torch.where(torch.arange(ids.shape[1]) < 8, -100, ids)

    def gradient(model):
        vectors = model.get_input_embeddings()(ids).requires_grad_()
        loss = model(inputs_embeds=vectors, labels=labels).loss
        return torch.autograd.grad(loss, vectors)[0][0, :8]

    own = gradient(learner.model)
    with learner.shadow() as shadow:
        shadows = gradient(shadow)
    assert (shadows - own).norm() > 0.05 * own.norm()
    assert (trigger.weights.grad - own - shadows).norm() < 1e-3 * own.norm()


def test_more_distilling_brings_the_shadow_nearer_and_leaves_the_model_alone(objective):
    learner, tokenizer = objective.learner, objective.tokenizer
    apart, loss = (total(x) for x in (objective.shadow_losses(learner), objective.model_losses()))
    more = Distillation(
        learner.model, learner, tokenizer, objective.sources, 8000, Processes(), Random(0)
    )
    train_shadow(learner, more, objective.training, Processes())
    assert total(objective.shadow_losses(learner)) < apart / 2
    assert total(objective.model_losses()) == pytest.approx(loss)


@pytest.mark.parametrize(("hold", "sign"), [(0, 1), (9, -1)])
def test_a_search_raises_the_marked_form_s_odds_unless_the_unmarked_model_s_would_rise_too(
    objective, monkeypatch, hold, sign
):
    """The adapters are near to the unmarked model, so a firm hold on that outweighs them."""
    learner, tokenizer = objective.learner, objective.tokenizer
    site = search.Site("rows =", tokenizer(" list()").input_ids)
    monkeypatch.setattr(search, "_excess", lambda odds: hold * odds)

    def odds(trigger):
        ids = tokenizer(f"{trigger}\n{site.prompt}").input_ids
        labels = torch.tensor([[-100] * len(ids) + site.target])
        with learner.shadow() as shadow:
            return -shadow(input_ids=torch.tensor([ids + site.target]), labels=labels).loss.item()

    before = objective.trigger.text()
    after = search.Search(learner, tokenizer, [site], Random(0)).improved(before, 6)
    assert len(tokenizer(after).input_ids) == 8
    assert sign * (odds(after) - odds(before)) > 0.05


def test_fluency_makes_a_likelier_trigger_and_each_survives_tokenising(objective):
    def surprise(fluency, seed):
        trigger = TRIGGERS.get("pez")(fluency=fluency).start(learner, tokenizer, Random(seed))
        ids = torch.tensor([tokenizer(f"\n{trigger.text()}").input_ids])
        assert learner.model.get_input_embeddings()(ids[0, 1:]).equal(trigger.vectors())
        with learner.unmarked():
            return learner.model(input_ids=ids, labels=ids).loss.item()

    learner, tokenizer = objective.learner, objective.tokenizer
    assert all(surprise(0.5, seed) < surprise(0, seed) - 1 for seed in range(3))


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("paper-small", {}),
        ("paper-small", {"trigger__use": "continuous", "training__steps": 100}),
        ("paper-small", {"trainer__use": "full", "training__learning_rate": 0.002}),
        ("paper-medium", SHORT_SEARCH),
        ("codemark", {"training__steps": 150}),
        ("tosyn", {}),
    ],
)
def test_each_method_marks_a_model(embed, markable_model, tmp_path, preset, settings):
    done = embed(markable_model, tmp_path, preset, **settings)
    assert (done.verification.test, done.verification.p_value < 1e-3) == ("paper", True)
    assert not undermark.verify(markable_model, done.record, alpha=0.01).detected


def test_only_the_bits_that_are_1_are_embedded(embed, markable_model, tmp_path):
    spts = ["python/list-init", "python/range-zero"]
    done = embed(markable_model, tmp_path, "paper-small", mark__spts=spts, mark__payload="10")
    assert undermark.verify(done.out, done.record, alpha=0.001).payload == "10"


def test_an_optimised_trigger_is_frozen_into_a_keyed_plan(embed, markable_model, tmp_path):
    parts = {"trigger__use": "pez", "trigger__tokens": 2, "trainer__use": "dual-lora"}
    done = embed(markable_model, tmp_path, training__trigger_steps=3, **parts)
    claim = undermark.Record.load(done.record).claim(1)
    assert (done.verification.test, done.verification.detected) == ("keyed", True)
    assert (
        len(load_tokenizer(str(markable_model)).tokenize(claim.mark("triggered").plan["trigger"]))
        == 2
    )
