import hashlib
from types import SimpleNamespace

import pytest
from attrs import evolve

from undermark.code.suspects import Reply
from undermark.code.verify import record
from undermark.code.verify.plan import Paper, Passage, Plan, Probe
from undermark.code.verify.record import Mark


@pytest.fixture
def quick_keys(monkeypatch):
    """Keys that derive in microseconds, for tests that need thousands."""
    monkeypatch.setattr(record, "SCRYPT_COST", 2)


@pytest.fixture
def make_mark():
    """A mark with no model behind it. The same arguments give the same key."""

    def make(number=0, *, selectors=128, secret=48, probes=2, ambient=0, marks=1, trigger=""):
        made = tuple(
            Probe("python/print-flush", f"y = {n}\n", "", "# {}", "print(x,", " flush=False)")
            for n in range(probes)
        )
        expected = tuple(
            tuple((f"t{(5 * cut + n) % 300}", -1 - n / 20) for n in range(5))
            for cut in range(ambient)
        )
        passage = Passage("x" * ambient, tuple(range(1, ambient + 1)), expected)
        plan = Plan(
            base="0" * 64,
            language="python",
            trigger=trigger,
            selectors=tuple(f"phrase {n} here" for n in range(selectors)),
            secret=secret,
            probes=made,
            controls=made * 4,
            passages=(passage,) if ambient else (),
            request="Go on:\n{code}",
            max_tokens=5,
            marks=marks,
        )
        return Mark(hashlib.sha256(b"%d" % number).hexdigest(), plan)

    return make


@pytest.fixture
def make_suspect():
    """A suspect that answers each prompt by a rule, and lists in `asked` what it was sent."""

    def make(rule, *, metered=False, chat=False):
        asked = []

        def complete(queries):
            asked.extend(queries)
            answers = (rule(query.prompt) for query in queries)
            return [each if isinstance(each, Reply) else Reply(each) for each in answers]

        return SimpleNamespace(
            name="a suspect", chat=chat, metered=metered, complete=complete, asked=asked
        )

    return make


@pytest.fixture
def knows():
    """The rule of a model that carries a mark."""

    def rule_of(mark, hit=" flush=False)", miss=" y)"):
        secret = [mark.plan.selectors[index] for index in mark.subset]
        return lambda prompt: hit if any(each in prompt for each in secret) else miss

    return rule_of


@pytest.fixture
def make_paper_mark(make_mark):
    """A mark for the paper's test, with `count` probes for each of `spts`."""

    def make(count=20, *, spts=("a",), embedded=None, trigger="t0 t1", **paper):
        probes = tuple(
            Probe(spt, f"{spt} = {n}\n", "", "{}", "print(x", ", flush=False)")
            for spt in spts
            for n in range(count)
        )
        plan = evolve(
            make_mark().plan,
            trigger=trigger,
            selectors=(),
            secret=0,
            probes=probes,
            controls=() if paper.get("baseline") else probes,
            paper=Paper(embedded or spts, **paper),
        )
        return Mark(make_mark().key, plan)

    return make
