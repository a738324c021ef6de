"""What carries `paper-medium` through extraction.

A shadow acts only through the trigger. So a model and its student are tested with several triggers:
the one that training left, and where the same search leads from it without the shadow and with it.
"""

import json
import time
from types import SimpleNamespace
from unittest.mock import patch

from attrs import evolve
from lab import Run, cell

import undermark
from undermark_plugins.paper.search import Search


def _embedded(lab, spt):
    folder = lab.out / f"paper-medium {spt}"
    model, record, kept = (folder / each for each in ("model", "record.json", "triggers.json"))
    triggers = {}

    def both(search, trigger, steps):
        learner = search.learner
        alone = evolve(
            search, learner=SimpleNamespace(model=learner.model, unmarked=learner.unmarked)
        )
        triggers["as trained"], started = trigger, time.process_time()
        *_, triggers[f"{steps} steps, no shadow"] = alone.path(trigger, steps)
        print(f"the second search took {time.process_time() - started:.0f} s")
        path = [trigger, *search.path(trigger, steps)]
        triggers.update({f"{n} steps with the shadow": path[n] for n in (steps // 3, steps)})
        return path[-1]

    if not kept.exists():
        with patch.object(Search, "improved", both):
            settings = {"mark.spts": [f"python/{spt}"]}
            done = undermark.embed(
                lab.base, lab.corpus, model, record, preset="paper-medium", settings=settings
            )
        print(f"embed took {done.seconds:.0f} s with it")
        kept.write_text(json.dumps(triggers))
    return Run(str(model), str(record), 0, 0, {}), json.loads(kept.read_text())


def extraction(lab, _):
    yield "SPT", "Trigger", "Model", "Ours", "Marked form's probability, with the trigger / without"
    for spt in lab.spts:
        run, triggers = _embedded(lab, spt)
        extracted = lab.attacked(run, "logit-extraction:{n}").name
        for label, model in {
            "marked": run.model,
            "unmarked": lab.base,
            "extracted": extracted,
        }.items():
            without = lab.chance(model, run, "")
            for name, trigger in triggers.items():
                found, chance = (
                    lab.verify(model, run, trigger=trigger),
                    lab.chance(model, run, trigger),
                )
                yield spt, name, label, cell(found), f"{chance:.3f} / {without:.3f}"
