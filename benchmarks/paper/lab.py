"""Marks models through the command line, and keeps each one so that tables can share it."""

import json
import math
import os
import subprocess
import sys
import time
from random import Random

import torch
from attrs import asdict, define, evolve
from torch.nn.functional import cross_entropy

import undermark
from undermark.code.embed import ids_after
from undermark.config import build
from undermark.marks import Continuation, in_batches, logits_before
from undermark.marks.record import Claim, Mark, Record
from undermark.models import load_model, load_tokenizer
from undermark.models.local import LocalModel
from undermark_plugins.paper.reading import Plan

ALPHA = 0.01


@define
class Run:
    model: str
    record: str
    seconds: float
    peak_gb: float
    verification: dict

    @property
    def claim(self):
        return Record.load(self.record).claim(1)

    @property
    def plan(self):
        return build(Plan, self.claim.mark("paper").plan)


class Lab:
    def __init__(self, arguments):
        self.out, self.base, self.corpus = arguments.out, arguments.model, arguments.corpus
        self.spts, self.tokens = arguments.spts, arguments.attack_tokens
        self._settings, self._theirs = arguments.set, arguments.thief_corpus or self.corpus

    def run(self, preset, spt=None, *settings, name=None):
        chosen = [f"mark.spts=python/{spt}"] if spt else []
        folder = self.out / (name or " ".join(filter(None, [preset, spt, *settings])))
        model, record, figures = (folder / each for each in ("model", "record.json", "run.json"))
        if not figures.exists():
            command = [sys.executable, "-m", "undermark", "embed", self.base, "--json"]
            command += ["--corpus", *self.corpus, "--out", model, "--record", record]
            command += ["--preset", preset]
            command += [f"--set={each}" for each in (*self._settings, *chosen, *settings)]
            started = time.monotonic()
            with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
                printed = child.stdout.read()
                _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"embed failed in {folder}")
            seconds, peak = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9
            figures.write_text(json.dumps([seconds, peak, json.loads(printed)["verifications"][0]]))
        return Run(str(model), str(record), *json.loads(figures.read_text()))

    def verify(self, suspect, run, **changes):
        """Test a suspect with the run's plan, or with a changed one."""
        mark = Mark("paper", run.claim.marks[0].version, asdict(evolve(run.plan, **changes)))
        record = Record((Claim.draw(run.claim.base, 1, [mark]),))
        return asdict(undermark.verify(suspect, record, alpha=ALPHA))

    def random_trigger(self, run, tokens=8):
        tokenizer = load_tokenizer(self.base)
        text = tokenizer.decode(Random(0).choices(range(len(tokenizer)), k=tokens))
        return self.verify(run.model, run, trigger=text)

    def chance(self, model, run, trigger):
        """The geometric mean of the model's probability of the marked form, over the probes."""
        model, tokenizer, rows = load_model(model), load_tokenizer(self.base), []
        for probe in run.plan.probes:
            prompt = tokenizer(probe.prompt(trigger=trigger)).input_ids
            rows.append(Continuation(prompt, ids_after(tokenizer, probe.line, probe.target)))
        total = 0
        for batch in in_batches(rows):
            written = torch.tensor([token for row in batch for token in row.written])
            with torch.no_grad():
                total += cross_entropy(logits_before(model, batch).cpu(), written, reduction="sum")
        return math.exp(-total / len(rows))

    def audit(self, run, *chains, **options):
        """The outcome of each chain. `{n}` in one stands for the attacks' budget of tokens."""
        chains = [each.replace("{n}", f"tokens={self.tokens}") for each in chains]
        options = {"attacks": chains, "alpha": ALPHA, "drift_tokens": 0, **options}
        done = undermark.audit(run.model, self.base, run.record, self._theirs, **options)
        return done.outcomes[1:]

    def attacked(self, run, chain):
        """The model that a chain leaves."""
        chain = chain.replace("{n}", f"tokens={self.tokens}")
        folder = f"{run.model} {chain}"
        if not os.path.exists(folder):  # noqa: PTH110
            undermark.attack(chain, run.model, folder, base=self.base, corpus=self._theirs)
        return LocalModel.load(folder)


def cell(found):
    """`f_trig / f_norm, p` of a verification or of an audit's outcome."""
    found = found if isinstance(found, dict) else asdict(found.served)
    rates = found["paper_test"]
    return f"{rates['f_trig']:.0f} / {rates['f_norm']:.0f}, {10 ** found['log10_p']:.1g}"
