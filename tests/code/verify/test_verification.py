import json

import pytest

from undermark import Record, UndermarkError, verify
from undermark.code.suspects import Reply


@pytest.fixture
def mark(make_mark):
    return make_mark(probes=8)


@pytest.fixture
def record(mark, tmp_path):
    Record((mark,)).save(tmp_path / "record.json")
    return tmp_path / "record.json"


def test_queries_do_not_depend_on_the_key(make_mark, make_suspect):
    suspects = [make_suspect(lambda _: " y)") for _ in range(2)]
    for number, suspect in enumerate(suspects):
        verify(suspect, Record((make_mark(number),)))
    assert suspects[0].asked == suspects[1].asked


def test_a_local_suspect_gets_every_query(mark, record, make_suspect, knows):
    assert verify(make_suspect(knows(mark)), record).queries == 8 * 128 + 32


@pytest.mark.parametrize("chat", [False, True])
def test_a_metered_suspect_is_detected_within_100_queries(mark, record, make_suspect, knows, chat):
    suspect = make_suspect(knows(mark), metered=True, chat=chat)
    result = verify(suspect, record, alpha=1e-12)
    assert result.detected
    assert result.queries == len(suspect.asked) <= 100
    assert suspect.asked[0].prompt.startswith("Go on:") == chat


def test_max_queries_is_never_passed(record, make_suspect):
    suspect = make_suspect(lambda _: " y)", metered=True)
    assert verify(suspect, record, max_queries=100).verdict == "not-detected"
    assert len(suspect.asked) <= 100
    with pytest.raises(UndermarkError, match="at least 25 queries"):
        verify(suspect, record, max_queries=5)


def test_a_dead_endpoint_is_dropped_at_the_first_look(record, make_suspect):
    result = verify(make_suspect(lambda _: Reply("", error="down"), metered=True), record)
    assert (result.verdict, result.queries) == ("inconclusive", 25)


def test_an_interrupted_run_resumes_without_paying_twice(mark, record, make_suspect, knows):
    def until_tired(prompt):
        if len(first.asked) > 25:
            raise KeyboardInterrupt
        return knows(mark)(prompt)

    first = make_suspect(until_tired, metered=True)
    with pytest.raises(KeyboardInterrupt):
        verify(first, record, alpha=1e-12)
    second = make_suspect(knows(mark), metered=True)
    result = verify(second, record, alpha=1e-12)
    assert result.detected
    assert len(second.asked) == result.queries - 25
    assert list(record.parent.iterdir()) == [record]


@pytest.mark.parametrize("option", ["--evidence", "--report"])
def test_no_output_can_overwrite_the_record(cli, record, option):
    before = record.read_bytes()
    done = cli("verify", "http://127.0.0.1:9", "--model", "m", "--record", record, option, record)
    assert (done.status, record.read_bytes()) == (2, before)
    assert "already exists" in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["./missing"], "not a folder"),
        (["./missing", "--alpha", "2"], "between 0 and 1"),
        (["./missing", "--mark", "2"], "no mark 2"),
        (["./missing", "--model", "m"], "--model is for endpoints"),
        (["http://127.0.0.1:9"], "needs --model"),
    ],
)
def test_bad_usage_exits_2(cli, record, arguments, message):
    done = cli("verify", *arguments, "--record", record)
    assert done.status == 2
    assert message in done.err


def flip_key(document):
    key = document["marks"][0]["key"]
    document["marks"][0]["key"] = "01"[key[0] == "0"] + key[1:]


@pytest.mark.parametrize(
    "damage",
    [
        flip_key,
        lambda document: document["marks"][0].update(key="xyz"),
        lambda document: document["marks"][0]["plan"]["selectors"].reverse(),
        lambda document: document["marks"][0]["plan"].pop("probes"),
        lambda document: document["marks"].clear(),
    ],
)
def test_a_damaged_record_is_refused_and_never_tests_clean(cli, record, damage):
    document = json.loads(record.read_text())
    key = document["marks"][0]["key"]
    damage(document)
    record.write_text(json.dumps(document))
    done = cli("verify", "./missing", "--record", record)
    assert done.status == 2
    assert "damaged record" in done.err
    assert key[1:] not in done.err
