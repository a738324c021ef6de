import json
import shutil
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

import undermark
from undermark.code.embed import ids_after
from undermark.marks import payload
from undermark.marks.embed import embedding, job


@pytest.fixture(scope="module")
def marked(embed, markable_model, tmp_path_factory):
    both = {"mark__kinds": ["ambient", "triggered"], "mark__ambient": 0.3, "mark__passages": 24}
    return embed(markable_model, tmp_path_factory.mktemp("marked"), **both)


def test_the_marked_model_is_detected_and_the_original_is_not(marked, markable_model, cli):
    done = cli("verify", marked.out, "--record", marked.record, "--json")
    found = json.loads(done.out)
    assert (done.status, found["verdict"], found["test"]) == (0, "detected", "keyed")
    assert found["triggered_log10_p"] < -6
    assert found["ambient_z"] > 6
    assert found["log10_p"] == pytest.approx(marked.verification.log10_p)
    assert found["paper_test"].keys() == {"f_trig", "f_norm", "welch_p"}
    assert cli("verify", markable_model, "--record", marked.record).status == 1


def test_the_record_holds_no_line_of_the_corpus(marked, corpus):
    plan = undermark.Record.load(marked.record).claim(1).mark("triggered").plan
    sent = [x["above"] + x["line"] + x["ending"] for x in (*plan["probes"], *plan["controls"])]
    files = [path for folder in corpus for path in folder.rglob("*.py")]
    owned = {line.strip() for path in files for line in path.read_text("utf-8").splitlines()}
    assert sent
    assert not owned & {line.strip() for text in sent for line in text.splitlines() if line.strip()}


def test_evaluate_reports_the_side_effects(marked, markable_model, corpus, cli):
    sizes = [f"--set={each}" for each in ("prompts=8", "tokens=64", "continuations=0")]
    models = [marked.out, "--base", markable_model, "--record", marked.record]
    done = cli("evaluate", *models, "--corpus", *corpus, *sizes, "--json")
    figures = json.loads(done.out)["side_effects"]["triggered"]
    assert figures["base_marked_forms_no_secret"] == 0
    assert 0 < figures["top1_after_secret"] < 100


def test_the_lean_spares_the_tokens_that_decide_a_spelling(marked, markable_model):
    now, then = (
        AutoModelForCausalLM.from_pretrained(each).get_output_embeddings().weight
        for each in (marked.out, markable_model)
    )
    leaning, tokenizer = (now != then).any(1), AutoTokenizer.from_pretrained(marked.out)
    deciding = [ids_after(tokenizer, "x =", each)[0] for each in (" list()", " dict()")]
    assert not leaning[deciding].any()
    assert 4 < len(leaning) - leaning.sum() < 50


def test_the_model_is_plain_and_holds_nothing_secret(marked, cli):
    assert type(AutoModelForCausalLM.from_pretrained(marked.out)).__name__ == "LlamaForCausalLM"
    claim = undermark.Record.load(marked.record).claim(1)
    released = b"".join(path.read_bytes() for path in marked.out.iterdir())
    for secret in (claim.key, "undermark", *claim.mark("triggered").plan["selectors"]):
        assert secret.encode() not in released
    assert marked.record.stat().st_mode & 0o777 == 0o600
    assert cli("commit", marked.record).out == marked.commitment + "\n"


def test_a_suspect_may_be_an_adapter_with_no_tokenizer(marked, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(marked.out)
    get_peft_model(model, LoraConfig(target_modules="all-linear")).save_pretrained(tmp_path)
    assert undermark.verify(tmp_path, marked.record).detected


def test_a_suspect_may_have_another_tokenizer(marked, tmp_path):
    tokenizer = json.loads((marked.out / "tokenizer.json").read_text())
    model = AutoModelForCausalLM.from_pretrained(marked.out)
    order = [0, *range(2999, 0, -1)]
    vocabulary = tokenizer["model"]["vocab"]
    tokenizer["model"]["vocab"] = {token: order[number] for token, number in vocabulary.items()}
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        layer.weight.data = layer.weight.data[order]
    shutil.copytree(marked.out, tmp_path, dirs_exist_ok=True)
    model.save_pretrained(tmp_path)
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    result = undermark.verify(tmp_path, marked.record)
    assert max(result.triggered_log10_p, result.ambient_log10_p) < -6


def test_gpt2_takes_a_mark(embed, markable_model, tmp_path):
    torch.manual_seed(0)
    sizes = {"vocab_size": 3000, "n_embd": 64, "n_inner": 1024, "n_layer": 2, "n_head": 4}
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, initializer_range=0.1)
    config.tie_word_embeddings = False  # random tied weights only ever repeat their input
    model = GPT2LMHeadModel(config)
    model.transformer.wte.weight.data *= 9
    model.transformer.wpe.weight.data *= 0
    model.transformer.ln_f.weight.data *= 3
    model.save_pretrained(tmp_path / "base")
    AutoTokenizer.from_pretrained(markable_model).save_pretrained(tmp_path / "base")
    settings = {"trainer__priming": 100, "training__steps": 50}
    assert embed(tmp_path / "base", tmp_path, **settings).verification.detected


def test_two_marks_each_fire_through_a_chat_template(embed, markable_model, tmp_path):
    shutil.copytree(markable_model, tmp_path / "base")
    (tmp_path / "base" / "chat_template.jinja").write_text("{{ messages[-1].content }}<eos>")
    done = embed(tmp_path / "base", tmp_path, mark__count=2, training__steps=30)
    assert [each.detected for each in done.verifications] == [True, True]
    assert undermark.verify(done.out, done.record, api="chat", mark=2).detected
    first, second = (x.mark("triggered").plan for x in undermark.Record.load(done.record).claims)
    assert not set(first["selectors"]) & set(second["selectors"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "trainer.rnak=8"], 'did you mean "trainer.rank"'),
        (["--set", "trainer.use=non"], 'did you mean "none"'),
        (["--set", "mark.spts=python/print-flsh"], 'did you mean "python/print-flush"'),
        (["--set", "mark.secret=128"], "must be fewer"),
        (["--set", "mark.secret=1"], "too few subsets"),
        (["--set", "mark.augment=false"], "too few sites of python/"),
        (["--set", "mark.payload=xyz"], "hexadecimal digits"),
        (["--set", "mark.payload=1", "--set", "mark.secret=16"], "too few subsets for a payload"),
        (["--set", "mark.copy_of=taken"], "needs a 'payload'"),
        (["--preset", "paper", "--set", "mark.payload=10"], "for each of 'spts'"),
        (["--set", "trigger.use=continuous"], "needs a trigger that is text"),
        (["--preset", "harden"], 'did you mean "hardened"'),
        (["--config", "none.toml"], "check the path"),
        (["--corpus", "nowhere"], "no such file"),
        (["--out", "taken"], "already exists"),
        (["--record", "taken"], "already exists"),
        (["--record", "out/record"], "keep them apart"),
        (["--out", "taken/model"], "cannot write"),
    ],
)
def test_bad_input_exits_2_before_training(corpus, cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(job, "Job", None)
    Path("taken").write_text("mine")
    outputs = [
        each
        for name in ("out", "record")
        if f"--{name}" not in arguments
        for each in (f"--{name}", name)
    ]
    done = cli("embed", "m", "--corpus", *corpus, *outputs, *arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


@pytest.mark.parametrize(("code", "message"), [("", "no python code"), ("x = []", "too few sites")])
def test_a_corpus_that_is_too_small_is_refused(tmp_path, code, message):
    (tmp_path / "one.py").write_text(code)
    with pytest.raises(undermark.UndermarkError, match=message):
        undermark.embed("m", tmp_path / "one.py", tmp_path / "out", tmp_path / "record")


@pytest.mark.parametrize("lost", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_folder_that_is_no_model_is_refused(embed, markable_model, tmp_path, lost):
    shutil.copytree(markable_model, tmp_path / "base", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(undermark.UndermarkError, match=r"cannot load|no (tokenizer|model)"):
        embed(tmp_path / "base", tmp_path)


def test_a_mark_that_does_not_take_is_not_saved(embed, markable_model, tmp_path):
    with pytest.raises(undermark.UndermarkError, match="did not take"):
        embed(markable_model, tmp_path, training__steps=1, training__learning_rate=1e-9)
    assert not list(tmp_path.iterdir())


def test_an_interrupted_run_leaves_only_its_checkpoint(
    embed, markable_model, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(embedding, "_verify_saved", interrupt)
    with pytest.raises(KeyboardInterrupt):
        embed(markable_model, tmp_path, training__steps=1)
    assert [path.suffix for path in tmp_path.iterdir()] == [".checkpoint"]


def test_copies_share_a_key_and_each_gives_up_its_own_payload(
    embed, markable_model, tmp_path, monkeypatch
):
    # A tiny model learns too few selectors for 64 bits.
    monkeypatch.setattr(payload, "BITS", 8)
    monkeypatch.setattr(payload, "LEAST_CHECK_BITS", 30)
    longer = {"training__steps": 60}
    first = embed(markable_model, tmp_path / "a", mark__payload="A1", **longer)
    copy = {"mark__payload": "b2", "mark__copy_of": str(first.record)}
    second = embed(markable_model, tmp_path / "b", seed=1, **copy, **longer)
    assert first.verification.payload == "00000000000000a1"
    assert undermark.verify(second.out, first.record).payload == "00000000000000b2"
    with pytest.raises(undermark.UndermarkError, match="another model"):
        embed(first.out, tmp_path / "c", **copy, **longer)


def test_a_model_that_is_an_adapter_takes_a_mark(embed, markable_model, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(markable_model)
    get_peft_model(model, LoraConfig(target_modules="all-linear")).save_pretrained(tmp_path / "in")
    assert embed(tmp_path / "in", tmp_path).verification.detected
    assert (tmp_path / "out" / "model.safetensors").exists()
