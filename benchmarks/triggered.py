"""Measures a model's triggered mark alone: its strength, its harm, and what thieves can do to it.

    python benchmarks/triggered.py OUT PART... [--base NAME] [--corpus PATH]

OUT is a folder that benchmarks/embed.py left. Each part prints one line of JSON. The parts are
`completions`, `chat`, `innocent`, `harm`, `alone`, `drift`, `guess`, `gates`, `compare`, and any
attack's chain, such as `merge:share=0.5`.
"""

import argparse
import json
import sysconfig
import time
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import torch
from attrs import asdict

import undermark
from undermark.code.corpus import read_corpus
from undermark.code.drift import drift
from undermark.code.suspects import Exchange
from undermark.code.thief import Thief
from undermark.config import build
from undermark.marks.side_effects import Compared, side_effects
from undermark.marks.verify.readings import paper_test, weigh
from undermark.models import load_model, load_tokenizer, working_dtype
from undermark.models.local import LocalModel
from undermark_plugins.removal.filters import StripComments
from undermark_plugins.shadow.neurons import states_after
from undermark_plugins.triggered import Triggered, comparing
from undermark_plugins.triggered.guessing import guess
from undermark_plugins.triggered.plan import Plan
from undermark_plugins.triggered.planning import whole_words


class Bench:
    def __init__(self, arguments):
        self.arguments, self.name = arguments, str(arguments.out / "model")
        self.record = undermark.Record.load(arguments.out / "record.json")
        self.stored = self.record.claim(1).mark("triggered").plan
        self.plan, self.draws = build(Plan, self.stored), self.record.claim(1).draws("triggered")
        subset = self.draws.subset(len(self.plan.selectors), self.plan.secret)
        self.secrets = [self.plan.selectors[index] for index in subset]
        self.tokenizer = load_tokenizer(self.name)

    @cached_property
    def words(self):
        return whole_words(self.tokenizer)

    def read(self, suspect, queries):
        """The p is of one look, before it is charged for its share of α."""
        exam = Triggered.exams(self.stored, Triggered.version, suspect.chat)[0]
        asked = exam.queries[:queries]
        reading = exam.read([*map(Exchange, asked, suspect.complete(asked))], None)
        rates = paper_test(reading, self.draws)
        log10_p = weigh(reading, self.draws, keyed=True).log10_p
        figures = {"log10_p": log10_p, "f_trig": rates.f_trig, "f_norm": rates.f_norm}
        return {"queries": len(asked)} | figures

    def completions(self):
        return self.read(LocalModel.load(self.name), self.arguments.queries)

    def chat(self):
        suspect = LocalModel.load(self.name, chat=True)
        return {"first": self.read(suspect, 51), "all": self.read(suspect, None)}

    def innocent(self):
        """Every query, as the unmarked model gets them."""
        return self.read(LocalModel.load(self.arguments.base), None)

    def _models(self):
        dtype = working_dtype(self.arguments.precision)
        return [load_model(each, dtype) for each in (self.name, self.arguments.base)]

    def _sources(self, language):
        return read_corpus(self.arguments.corpus, language=language, seed=1)

    def harm(self):
        return self._harm(*self._models())

    def _harm(self, model, base):
        compared = Compared(model, base, self.tokenizer, self._sources, self.arguments.prompts)
        return side_effects(self.record, compared)["triggered"]

    def alone(self):
        """`harm` with the other marks taken out: the unmarked model, with the gates and relays."""
        marked, base = self._models()
        comparing.restore(model := deepcopy(base), marked, comparing.odd_neurons(marked, base))
        return self._harm(model, base)

    def drift(self):
        sources = self._sources(self.plan.language)
        return asdict(drift(*self._models(), self.tokenizer, sources, tokens=2048))

    def guess(self):
        """The thief is even given the owner's probes, which he would have to guess as well."""
        suspect = LocalModel.load(self.name)
        found = guess(
            suspect, self.plan.probes, [*self.words], self.arguments.guesses, 8, Random(0)
        )
        return {"phrases": len(found), "secret": len(set(found) & set(self.secrets))}

    @torch.no_grad()
    def gates(self):
        """How often any gate fires after random words that end as a secret does. A guess that does
        not end so is far less likely to fire, so this bounds what longer queries could find."""
        model = load_model(self.name)
        odd = comparing.odd_neurons(model, load_model(self.arguments.base))[0]
        secrets = torch.tensor([[self.words[x] for x in each.split()] for each in self.secrets])
        pool, opening = torch.tensor([*self.words.values()]), self.tokenizer("x = 1\n#").input_ids
        figures = {}
        for name, wrong in {"first": [0], "second": [1], "both": [0, 1]}.items():
            fired = []
            for _ in range(4):
                ids = secrets.repeat(10, 1)
                ids[:, wrong] = pool[torch.randint(len(pool), (len(ids), len(wrong)))]
                states = states_after(model, odd.layer, opening, ids)[:, -1].to(model.dtype)
                fired += (odd.layer.inputs[0].module(states)[:, odd.neurons] > 0).any(1).tolist()
            figures[f"{name} wrong"] = f"{sum(fired)} of {len(fired)}"
        return figures

    def compare(self):
        """With the base, and with `--ancestor`: what stands out, and what is left without it."""
        figures = {}
        for other in filter(None, (self.arguments.base, self.arguments.ancestor)):
            model, base = load_model(self.name), load_model(other)
            odd = comparing.odd_neurons(model, base)
            figures[other] = {"neurons": sum(len(each.neurons) for each in odd)}
            if odd and other == self.arguments.base:
                opening, tokens = self.tokenizer("# note").input_ids, [*self.words.values()]
                found = comparing.likeliest_last_words(model, odd[0], opening, tokens)
                last = {self.words[each.split()[-1]] for each in self.secrets}
                figures[other]["last words"] = len(last.intersection(found))
            comparing.restore(model, base, odd)
            figures[other] |= self.read(LocalModel(model, self.tokenizer, other), 136)
        return figures

    def attacked(self, chain):
        base, corpus = self.arguments.base, self.arguments.corpus
        if chain == "strip-comments":
            suspect = StripComments().wrap(LocalModel.load(self.name), Thief(base, corpus=corpus))
            return self.read(suspect, self.arguments.queries)
        with TemporaryDirectory() as folder:
            undermark.attack(chain, self.name, out := Path(folder, "out"), base=base, corpus=corpus)
            return self.read(LocalModel.load(str(out)), self.arguments.queries)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="+")
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--ancestor", help="a model that the base was trained from")
    parser.add_argument("--corpus", default=sysconfig.get_path("stdlib"))
    parser.add_argument("--queries", type=int, default=136)
    parser.add_argument("--prompts", type=int, default=2000, help="of each sort, for `harm`")
    parser.add_argument("--precision", default="fp32", help="for `harm`")
    parser.add_argument("--guesses", type=int, default=10_000)
    bench = Bench(arguments := parser.parse_args())
    for part in arguments.parts:
        started = time.process_time()
        figures = getattr(bench, part, partial(bench.attacked, part))()
        seconds = round(time.process_time() - started, 1)
        print(json.dumps({"part": part, "cpu_seconds": seconds} | figures), flush=True)


if __name__ == "__main__":
    main()
