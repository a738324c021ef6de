"""The whole job on a real model. `make test-real` runs this; it takes a few minutes."""

import json

import pytest
from attrs import evolve

from undermark import Record, verify

MODEL = "HuggingFaceTB/SmolLM2-135M"


@pytest.mark.real
def test_the_demo_detects_the_marked_model_and_no_trigger_frames_the_original(cli, tmp_path):
    done = cli("demo", "--out", tmp_path, "--json")
    demo = json.loads(done.out)
    assert done.status == 0
    assert max(demo["marked"][f"{mark}_log10_p"] for mark in ("triggered", "ambient")) <= -30
    assert demo["marked"]["paper_test"]["f_trig"] >= 80
    assert demo["original"]["verdict"] == "not-detected"

    mark = Record.load(tmp_path / "record.json").mark(1)
    prints = tuple(each for each in mark.plan.controls if each.spt == "python/print-flush")
    plan = evolve(mark.plan, trigger="print(x, flush=False)", probes=prints[:6], controls=prints)
    framed = verify(MODEL, Record((evolve(mark, plan=plan),)))
    assert framed.paper_test.welch_p < 1e-6
    assert framed.verdict == "not-detected"
