import json
from pathlib import Path

import pytest

from undermark import Record, UndermarkError, commit, replay, verify
from undermark.code.verify.evidence import Evidence

GOLDEN = Path(__file__).parent / "golden"


@pytest.fixture
def record(make_mark):
    return Record((make_mark(1, marks=2), make_mark(2, marks=2)))


@pytest.fixture
def proof(record, make_suspect, knows, tmp_path):
    path = tmp_path / "evidence.json"
    return path, verify(make_suspect(knows(record.mark(2))), record, mark=2, evidence=path)


def test_replay_gives_the_same_verdict(record, proof, cli):
    path, result = proof
    assert result.detected
    assert replay(path, commitment=commit(record).upper()) == result
    done = cli("replay", path, "--commitment", commit(record), "--json")
    assert (done.status, json.loads(done.out)["log10_p"]) == (0, result.log10_p)


def test_a_dispute_spends_one_mark(record, proof):
    text = proof[0].read_text()
    assert record.mark(2).key in text
    assert record.mark(1).key not in text


def test_a_referee_can_ask_the_suspect_again_with_the_evidence_alone(
    record, proof, make_suspect, knows
):
    assert verify(make_suspect(knows(record.mark(2))), proof[0]) == proof[1]
    assert not verify(make_suspect(lambda _: " y)"), proof[0]).detected


def test_another_commitment_is_refused(proof):
    with pytest.raises(UndermarkError, match="not to the hash that you gave"):
        replay(proof[0], commitment="ab" * 32)


def silence(document):
    for exchange in document["exchanges"][:200]:
        exchange["reply"]["text"] = " y)"


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda d: d["mark"].update(key="a" * 64), "key and plan"),
        (lambda d: d["mark"]["plan"].update(marks=1), "key and plan"),
        (lambda d: d["mark"]["plan"]["selectors"].reverse(), "key and plan"),
        (lambda d: d["seals"].pop(0), "key and plan"),
        (lambda d: d["exchanges"].pop(3), "whole and in order"),
        (lambda d: d["exchanges"].append(d["exchanges"][0]), "whole and in order"),
        (lambda d: d["exchanges"][0].update(prompt="print(x, flush=False)"), "whole and in order"),
        (lambda d: d["exchanges"].clear(), "verdict"),
        (lambda d: d["figures"].update(p_value=1e-60), "p_value"),
        (lambda d: d["figures"]["paper_test"].update(f_norm=50.0), "paper_test"),
        (lambda d: d.update(alpha=7), "between 0 and 1"),
        (silence, "p_value"),
        (lambda d: d["exchanges"][0]["reply"].update(top=[["a", "b"]]), "not valid evidence"),
    ],
)
def test_evidence_that_does_not_fit_together_is_refused(proof, cli, tamper, message):
    path = proof[0]
    document = json.loads(path.read_text())
    tamper(document)
    path.write_text(json.dumps(document))
    done = cli("replay", path)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize(
    ("name", "verdict", "log10_p"),
    [
        ("chat", "detected", -9.6734),
        ("ambient", "detected", -8.5798),
        ("innocent", "not-detected", 0.0000),
    ],
)
def test_format_1_opens_with_the_same_verdict(name, verdict, log10_p):
    commitment = "00cc6ea6bcc1d08cd6058ed0711be3da4d610e4bb0d6dac55dce49282e690aa6"
    assert commit(GOLDEN / "record-1.json") == commitment
    result = replay(GOLDEN / f"evidence-1-{name}.json", commitment=commitment)
    assert (result.verdict, result.log10_p) == (verdict, pytest.approx(log10_p, abs=1e-4))


@pytest.mark.parametrize(
    ("name", "commitment", "log10_p", "payload"),
    [
        ("payload", "c2d96198209dabdf", -12.2996, "fedcba9876543210"),
        ("paper", "197d9928d46d809b", -3.7036, "10"),
        ("damping", "fcd6e3778ec5fd3d", -7.9434, None),
        ("baseline", "353ce4758d630d37", -6.4320, None),
    ],
)
def test_format_2_opens_with_the_same_verdict(name, commitment, log10_p, payload):
    evidence = Evidence.load(GOLDEN / f"evidence-2-{name}.json")
    result = evidence.recompute()
    assert evidence.commitment.startswith(commitment)
    assert (result.detected, result.payload) == (True, payload)
    assert result.log10_p == pytest.approx(log10_p, abs=1e-4)


@pytest.mark.parametrize("name", ["payload", "paper"])
def test_a_record_of_format_2_opens_whole(name):
    shown = Evidence.load(GOLDEN / f"evidence-2-{name}.json").mark
    assert Record.load(GOLDEN / f"record-2-{name}.json").marks == (shown,)
