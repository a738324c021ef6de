"""Each component here has one fault, which its check must name."""

from contextlib import contextmanager, nullcontext
from copy import deepcopy
from itertools import count
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
import torch

from undermark import testing
from undermark.code.attacks import Proxy
from undermark.code.suspects import Reply
from undermark.options import option
from undermark.registry import ATTACKS, LANGUAGES, SCHEMES, TRAINERS


def component(*bases, fields=None, frozen=True, **members):
    body = {"name": "broken", "__doc__": "It has a fault.", **members}
    return attrs.make_class("Broken", fields or {}, bases or (object,), body, frozen=frozen)


def fails(check, broken, fault, *arguments):
    with pytest.raises(AssertionError, match=fault):
        check(broken, *arguments)


def typed(field, kind):
    field.type = kind
    return field


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (type("Plain", (), {"name": "plain"}), "must be an attrs class"),
        (component(name="a+b"), "needs a name"),
        (component(__doc__=None), "needs a docstring"),
        (component(fields={"size": attrs.field(default=1, type=int)}), '"size" has no help'),
        (component(fields={"use": typed(option(1, "x"), int)}), 'named "use"'),
        (component(fields={"size": typed(option(1, "x"), int)}, frozen=False), "@frozen"),
        (component(fields={"size": typed(option(1.5, "x"), int)}), "config cannot set"),
        (component(fields={"size": typed(option(b"", "x"), bytes)}), "config cannot set"),
        (component(), "needs `steal`, or"),
    ],
)
def test_unsound_options_fail(broken, fault):
    fails(testing.check_attack, broken, fault)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"name": "Python 3"}, "its name must be"),
        ({"suffixes": ".py"}, "its suffixes must be"),
        ({"suffixes": (".PY",)}, "its suffixes must be"),
        ({"comment": "//"}, "under a // comment:1: does not parse"),
        ({"module": "tree_sitter_java"}, "sample 1:1: does not parse"),
    ],
)
def test_a_misdescribed_language_fails(changes, fault):
    broken = attrs.evolve(LANGUAGES.get("python"), **changes)
    fails(testing.check_language, broken, fault, ["def f(): pass\n"])


def test_a_parser_that_is_lax_or_chokes_or_cannot_be_pickled_fails():
    python = LANGUAGES.get("python")
    broken = SimpleNamespace(name="lax", suffixes=(".lax",), comment="#")
    broken.parse = lambda data: python.parse(data.decode()[:0].encode())
    fails(testing.check_language, broken, "(?s)no SPT.*no syntax error.*any bytes.*workers")


def appending(text, **changes):
    def augment(self, source, spt, random):
        return attrs.evolve(source, data=source.data + text().encode(), **changes)

    return component(augment=augment)


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (component(augment=lambda *_: None), "never adds a site"),
        (appending(lambda: "print("), "does not parse"),
        (appending(lambda: "pass\n"), "no new plain site"),
        (appending(lambda: "print(1)\n"), "behaves differently"),
        (appending(lambda: "0 and print(1)\n", origin="new"), "lost its origin"),
        (appending(lambda n=count(): f"0 and print({next(n)})\n"), "two results"),  # noqa: B008
    ],
)
def test_a_broken_augmenter_fails(broken, fault):
    fails(testing.check_augmenter, broken, fault, "python/print-flush")


@pytest.mark.parametrize(
    ("act", "fault"),
    [
        (lambda model, _: None, "must give a string"),
        (lambda model, _: model.lm_head.weight.data.mul_(2), "changes the model"),
        (lambda model, _: model.train(), "changes the model"),
        (lambda model, _: model.lm_head.weight.sum().backward(), "leaves gradients"),
        (lambda _, tokenizer: tokenizer.add_tokens(["<mine>"]), "adds tokens"),
    ],
)
def test_a_broken_trigger_optimizer_fails(act, fault, tiny_model):
    broken = component(choose=lambda self, model, tokenizer, cuts: act(model, tokenizer))
    fails(testing.check_trigger_optimizer, broken, fault, tiny_model)


@contextmanager
def thawing(learner, unmarked):
    with unmarked():
        yield
    learner.model.requires_grad_(True)


@pytest.mark.parametrize(
    ("method", "replacement", "fault"),
    [
        ("unmarked", lambda *_: nullcontext(), "is not as it was before training"),
        ("unmarked", thawing, "changes which parameters"),
        ("merge_into", lambda _, __, original: original, "does not behave as the trained one"),
        ("merge_into", lambda learner, *_: learner.model, "must give a plain model"),
    ],
)
def test_a_broken_trainer_fails(method, replacement, fault, tiny_model):
    def start(self, model, primer):
        learner = TRAINERS.get("none")(priming=0.0).start(model, primer)
        sound = getattr(learner, method)
        setattr(learner, method, lambda *given: replacement(learner, sound, *given))
        return learner

    fails(testing.check_shadow_trainer, component(start=start), fault, tiny_model)


def test_a_trainer_with_nothing_to_train_fails(tiny_model):
    broken = component(
        start=lambda _, model, __: SimpleNamespace(model=model.requires_grad_(False))
    )
    fails(testing.check_shadow_trainer, broken, "no parameter", tiny_model)


def scaled(model, factor):
    model.lm_head.weight.data *= factor
    return model


def hooked(model):
    model.lm_head.register_forward_hook(lambda _, __, logits: logits * 2)
    return model


@pytest.mark.parametrize(
    ("needs", "alter", "fault"),
    [
        ("base", lambda model, thief: model, "needs must be a tuple"),
        ((), lambda model, thief: deepcopy(thief.base), "only what its needs lists"),
        ((), lambda model, thief: None, "must return the model"),
        ((), lambda model, thief: model, "leaves the model as it was"),
        ((), lambda model, thief: scaled(model, torch.nan), "finite logit"),
        ((), lambda model, thief: hooked(scaled(model, 2)), "once saved"),
        (("base",), lambda model, thief: scaled(thief.base, 2), "thief.base"),
    ],
)
def test_a_broken_model_attack_fails(needs, alter, fault, tiny_model):
    broken = component(needs=needs, alter=staticmethod(alter))
    fails(testing.check_attack, broken, fault, tiny_model)


def editing(edit, **members):
    def wrap(self, suspect, thief):
        return Proxy(suspect, lambda queries: edit(suspect.complete(queries)))

    return component(needs=(), wrap=wrap, **members)


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (editing(lambda replies: replies[1:]), "one Reply for each query"),
        (editing(lambda replies: replies[::-1]), "and its place"),
        (editing(lambda replies: [Reply(each.text) for each in replies]), "keep its error"),
        (editing(lambda replies: [Reply("", error=x.error) for x in replies]), "keep some text"),
        (editing(list, figures=lambda *_: {"f1": np.nan}), "finite numbers"),
        (component(needs=(), wrap=lambda _, x, __: attrs.evolve(x, chat=True)), "keep `chat`"),
    ],
)
def test_a_broken_suspect_attack_fails(broken, fault, tiny_model):
    fails(testing.check_attack, broken, fault, tiny_model)


@pytest.mark.parametrize(
    ("steer", "fault"),
    [
        (lambda ids, logits: logits, "(?s)spoofer does not favour.*scrubber does not avoid"),
        (lambda ids, logits: logits[:, 1:], "same shape"),
        (lambda ids, logits: logits - torch.inf, "finite greatest"),
    ],
)
def test_a_text_attack_that_cannot_steer_fails(steer, fault):
    forger = SimpleNamespace(spoofer=lambda seed: steer, scrubber=lambda: steer)
    fails(testing.check_attack, component(steal=lambda *_: forger), fault)


def test_a_text_attack_that_changes_its_loot_fails():
    def steal(self, loot):
        loot.marked[0].sort()
        return ATTACKS.get("stealing")().steal(loot)

    fails(testing.check_attack, component(steal=steal), "changes the texts")


@pytest.mark.parametrize(
    ("parent", "members", "fault"),
    [
        ("kgw-lefthash", {"context": -1}, "context must be a whole number"),
        ("kgw-lefthash", {"seeds": lambda _, w: w[0] / 2}, "array of uint64"),
        ("kgw-lefthash", {"seeds": lambda _, w: w[0].__ixor__(1)}, "changes the arrays"),
        ("kgw-lefthash", {"seeds": lambda _, w: w[0].ravel()}, "gives the shape"),
        ("kgw-lefthash", {"seeds": lambda _, w: w[0].cumsum(0)}, "more than its own window"),
        ("transformers", {"gamma": 1.0}, "gamma must lie"),
        ("transformers", {"delta": 0.0}, "delta must be"),
        ("transformers", {"keys": 2}, "must have one key"),
        ("transformers", {"green": lambda _, s, tokens: tokens % 2 == 0}, "p-values would be"),
    ],
)
def test_a_broken_text_scheme_fails(parent, members, fault):
    fails(testing.check_text_scheme, component(SCHEMES.get(parent), **members), fault)
