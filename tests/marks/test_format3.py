"""Files of format 3, with the tiny model that reads them, keep their verdicts in every release."""

from pathlib import Path

import pytest
import torch

from undermark import commit, replay
from undermark.marks.register import read_register
from undermark.models import loading

GOLDEN = Path(__file__).with_name("golden")
COMMITMENT = "1fcde34e2e67958cd28180e44686edcd8c34595c69921e32bc47a16fb68a462b"


def test_a_record_and_its_register_open_whole():
    assert commit(GOLDEN / "record-3.json") == COMMITMENT
    (entry,) = read_register(GOLDEN / "record-3.json", COMMITMENT)
    assert entry.licensee == "Example Ltd"


def test_the_triggered_mark_is_read_as_it_was():
    result = replay(GOLDEN / "evidence-3-triggered.json")
    assert (result.detected, result.log10_p) == (True, pytest.approx(-25.15426, abs=1e-5))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_untrained_marks_are_read_as_they_were_in_either_arithmetic(dtype, monkeypatch):
    monkeypatch.setattr(loading, "fast_dtype", lambda: dtype)
    evidence, unmarked = GOLDEN / "evidence-3-untrained.json", GOLDEN / "unmarked"
    result = replay(evidence, commitment=COMMITMENT, reference=unmarked)
    assert (result.detected, result.licensee) == (True, "Example Ltd")
    assert (result.ambient_z, result.weights_z) == pytest.approx((7.73, 10.58), abs=0.2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_shared_lean_is_read_as_it_was_from_replies(dtype, monkeypatch):
    monkeypatch.setattr(loading, "fast_dtype", lambda: dtype)
    result = replay(GOLDEN / "evidence-3-shared-replies.json", reference=GOLDEN / "unmarked")
    assert (result.verdict, result.ambient_z) == ("not-detected", pytest.approx(4.26, abs=0.2))


def test_a_shared_lean_is_read_as_it_was_from_passages():
    result = replay(GOLDEN / "evidence-3-shared-passages.json")
    assert (result.detected, result.ambient_z) == (True, pytest.approx(10.89268, abs=1e-5))
