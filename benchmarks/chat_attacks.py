"""Tests a stolen model through chat, from text alone, and prints a table row for each attack.

    python benchmarks/chat_attacks.py OUT ROW... [--ancestor MODEL] [--corpus PATH] [--prompts FILE]

OUT holds `model` and `record.json`, as embed.py leaves them. A ROW is a name in ROWS below. The
suspect is asked as an endpoint would be, until it is detected or has had the row's most queries.
Trained models and all replies are kept in OUT, so a second run only reads them again.
"""

import argparse
import json
import sysconfig
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

from suspects import SLOTS, served

from undermark.code.attacks import text_only
from undermark.code.audit.chains import alter, attack, parse_chains
from undermark.code.suspects import Connection, Reply, open_suspect
from undermark.code.thief import Thief
from undermark.marks.record import Record
from undermark.marks.reference import References
from undermark.marks.verify.planner import Planner
from undermark.marks.verify.questioning import Questioning
from undermark.marks.verify.result import DEFAULT_ALPHA
from undermark.models import load_model
from undermark.models.local import LocalModel
from undermark_plugins.weights import Weights

HIDDEN = "system-prompt+normalize"
REFERENCES = References([])
"""All rows share the unmarked model and its calibration."""


class Row(NamedTuple):
    chain: str
    most_queries: int = 500
    temperature: float = 0.7
    base: str = "ancestor"
    """The other model that the thief holds: the "ancestor", or even the "unmarked" one."""
    start: str = "marked"
    """The model that the chain starts from."""
    quant: str = ""
    """If set, llama.cpp serves the model in this format."""


ROWS = {
    "sampled": Row(HIDDEN),
    "greedy": Row(HIDDEN, temperature=0),
    "reset-sampled": Row(f"reset-output+{HIDDEN}", base="unmarked"),
    "reset-greedy": Row(f"reset-output+{HIDDEN}", temperature=0, base="unmarked"),
    "reset-4-bits": Row(f"reset-output+{HIDDEN}", base="unmarked", quant="Q4_0"),
    "finetune": Row("finetune+normalize"),
    "merge": Row("merge:share=0.5+normalize"),
    "student": Row("token-extraction:prompts={},row_tokens=128,batch_size=4+normalize", 1000),
    "rank-64": Row("low-rank-difference:rank=64+normalize"),
    "extraction": Row("logit-extraction+finetune+normalize", 1000),
    "remove-directions": Row("remove-directions+normalize"),
    "dare": Row("dare+normalize"),
    "ties": Row("ties+normalize"),
    "own-noise": Row("own-noise+normalize"),
    "unmarked": Row("none", start="unmarked"),
    "ancestor": Row("none", start="ancestor"),
}


class Kept:
    """A metered chat suspect that is opened only for the replies that are not yet in a file."""

    name, chat, metered = "suspect", True, True

    def __init__(self, path, opened):
        self.path, self.opened = path, cache(opened)
        self.replies = json.loads(path.read_text()) if path.exists() else {}

    def complete(self, queries):
        if new := [query for query in queries if query.prompt not in self.replies]:
            for query, reply in zip(new, self.opened().complete(new), strict=True):
                self.replies[query.prompt] = reply.text, reply.error
            self.path.write_text(json.dumps(self.replies))
        return [
            Reply(text, error=error) for text, error in (self.replies[q.prompt] for q in queries)
        ]


def opened(name, arguments, stack):
    """The suspect of a row. A model that was trained, or that a server needs, is saved first."""
    row, out = ROWS[name], arguments.out
    models = {
        "marked": str(out / "model"),
        "unmarked": Record.load(out / "record.json").reference,
        "ancestor": arguments.ancestor,
    }
    chain = parse_chains([row.chain.format(arguments.prompts)])[0]
    given = {"base": models[row.base], "corpus": arguments.corpus}
    thief, folder = Thief(models["marked"], **given), out / name
    if row.quant or any(hasattr(step, "epochs") for step in chain.altering):
        if not folder.exists():
            steps = chain.label.split("+")[: len(chain.altering)]
            attack("+".join(steps), models[row.start], folder, **given)
        model = load_model(str(folder))
    else:
        model = load_model(models[row.start])
        for step in chain.altering:
            model = alter(model, step, thief)
    if row.quant:
        url = stack.enter_context(served(folder, row.quant))
        options = {"temperature": row.temperature, "concurrency": SLOTS, "timeout": 600}
        suspect = open_suspect(url, Connection(api="chat", model="any", **options))
    else:
        suspect = LocalModel(model, thief.tokenizer, name, chat=True, temperature=row.temperature)
    return text_only(chain.wrap(suspect, thief))


def questioned(suspect, record, most_queries, enough=lambda result: result.detected):
    """Ask as `verify` does, but stop at the first look that is enough. Gives the judge too."""
    planner = Planner(record, 1, DEFAULT_ALPHA, REFERENCES, "chat", (), most_queries, False)
    judge = planner.judge(planner.claims[0], chat=True)
    budget = planner.budget(judge, metered=True)
    questioning = Questioning(suspect, judge, budget, DEFAULT_ALPHA)
    return questioning.go_on(budget.stages_to_clear(), enough), judge


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("rows", nargs="+", choices=ROWS)
    parser.add_argument("--ancestor", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--corpus", default=sysconfig.get_path("stdlib"), help="the thief's code")
    parser.add_argument("--prompts", help='JSON Lines with the "prompt" that a student learns on')
    parser.add_argument("--most-queries", type=int, help="in place of each row's own")
    arguments = parser.parse_args()
    for name in arguments.rows:
        with ExitStack() as stack:
            path = arguments.out / f"{name}.json"
            suspect = Kept(path, lambda name=name, stack=stack: opened(name, arguments, stack))
            if ROWS[name].quant:  # The first looks alone would not fill the server's batch.
                plan = Record.load(arguments.out / "record.json").claim(1).mark("weights").plan
                suspect.complete(Weights.exams(plan, Weights.version, True)[0].queries[:SLOTS])
            most = arguments.most_queries or ROWS[name].most_queries
            result, _ = questioned(suspect, arguments.out / "record.json", most)
        z = ", ".join(f"{each.kind} {each.z:.1f}" for each in result.marks if each.z is not None)
        cells = name, result.verdict, result.queries, result.p_text, z
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
