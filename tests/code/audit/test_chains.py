from types import SimpleNamespace

import pytest
from attrs import evolve

from undermark.code.attacks import editing_prompts, editing_replies, remembering
from undermark.code.audit.chains import Chain, parse_chains
from undermark.code.suspects import Query, Reply


def test_a_chain_has_options_of_its_own_and_shared_ones():
    text = "merge:share=0.2+finetune:learning_rate=1e+0, full=true+merge+normalize:rules=a,b"
    (chain,) = parse_chains([text], {"merge.share": 0.9})
    first, tuned, second, normalize = chain.steps
    assert (first.share, second.share) == (0.2, 0.9)
    assert (tuned.learning_rate, tuned.full, normalize.rules) == (1, True, ("a", "b"))
    assert chain.wrapping == (normalize,)


@pytest.mark.parametrize("key", ["share", "attack.share", "merge.share"])
def test_a_lone_attack_takes_its_options_under_any_name(key):
    assert parse_chains(["merge"], {key: 0.1})[0].steps[0].share == 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["marge"], 'did you mean "merge"'),
        (["merge+"], 'unknown attack ""'),
        (["stealing"], "attacks text marks"),
        (["normalize"], "gives no model to save"),
        (["normalize+quantize"], "put quantize first"),
        (["quantize+merge"], "merge needs a public model; pass --base"),
        (["finetune"], "finetune needs code; pass --corpus"),
        (["merge:0.2"], "write merge:option=value"),
        (["merge:share=2"], "'share' must be <= 1"),
        (["merge:shar=1"], 'did you mean "merge.share"'),
        (["finetune:learning_rate=0"], "must be > 0"),
        (["prune+noise", "--set", "share=0.1"], '"share" names none of the chosen attacks'),
        (["prune", "--set", "merge.share=0.1"], '"merge.share" names none'),
    ],
)
def test_a_bad_attack_is_refused_before_the_model_is_loaded(cli, tmp_path, arguments, message):
    name, *more = arguments
    done = cli("attack", name, tmp_path / "no-model", "--out", tmp_path / "out", *more)
    assert (done.status, message in done.err) == (2, True), done.err
    assert not (tmp_path / "out").exists()


def test_the_first_wrapper_is_nearest_to_the_model(make_suspect):
    def adding(mark):
        return SimpleNamespace(wrap=lambda s, _: editing_replies(s, lambda _, text: text + mark))

    suspect = Chain("", (), (adding("1"), adding("2"))).wrap(make_suspect(str.upper), None)
    assert suspect.complete([Query("a", 1)]) == [Reply("A12")]


def test_editing_replies_withholds_log_probabilities_and_keeps_failures(make_suspect):
    replies = {"a": Reply("x", (("x", -1.0),)), "b": Reply("", error="down"), "c": Reply("")}
    suspect = editing_replies(make_suspect(replies.get), lambda *_: "")
    edited = suspect.complete([Query(prompt, 1) for prompt in replies])
    assert edited == [Reply(" "), replies["b"], replies["c"]]


def test_a_prompt_is_never_edited_down_to_nothing(make_suspect):
    inner = make_suspect(str.upper)
    editing_prompts(inner, lambda prompts: [""] * len(prompts)).complete([Query("# a", 3)])
    assert inner.asked == [Query("\n", 3)]


def test_each_distinct_query_is_asked_once(make_suspect):
    inner, a, b = make_suspect(str.upper), Query("a", 1), Query("b", 1)
    suspect = remembering(inner)
    suspect.complete([a, a])
    assert [each.text for each in suspect.complete([b, a, evolve(a, max_tokens=2)])] == [*"BAA"]
    assert inner.asked == [a, b, Query("a", 2)]
