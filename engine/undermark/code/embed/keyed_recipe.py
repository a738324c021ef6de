"""The keyed mark: fix the plan, then draw the key, then train."""

from random import Random

from attrs import asdict, evolve

from undermark.code.embed import ambient, paper_recipe
from undermark.code.embed.dataset import Dataset, fit_to_tokens
from undermark.code.embed.keyed_lesson import KeyedLesson, readiness
from undermark.code.embed.marking import Marking, Taught
from undermark.code.embed.planning import draw_plans, frames_of
from undermark.code.embed.protocols import Tuning
from undermark.code.embed.training import train
from undermark.code.verify.plan import Passage
from undermark.code.verify.record import Mark, Record
from undermark.config import build
from undermark.errors import UndermarkError
from undermark.models import Model

_TRIED = 16
_TOO_READY = 0.1


def teach(run: Marking) -> Taught:
    mark, training, random = (
        run.options.mark,
        run.options.training,
        Random(run.options.training.seed),
    )
    if isinstance(run.optimizer, Tuning) and not run.sibling:
        run.checkpoint.kept("trigger", lambda: paper_recipe.optimised_trigger(run))
    model = run.working_model()
    _place_cuts(run, model)
    trigger = run.chosen_trigger(model)
    passages, direction = (
        ambient.survey(model, run.tokenizer, run.unseen.sources, mark.passages, random)
        if mark.ambient and not training.adapter_only
        else ((), None)
    )
    record = build(
        Record, run.checkpoint.kept("record", lambda: asdict(_draw(run, trigger, passages)))
    )

    frames = frames_of(run.seen.sources[0].language, mark)
    dataset = Dataset(record, run.seen, frames, run.tokenizer, random)
    learner = run.start(model, dataset.primer())
    chat = mark.chat and bool(run.tokenizer.chat_template)
    lesson = KeyedLesson(learner, dataset, training, run.team, chat)
    return Taught(learner, record, train(learner, lesson, training, run.checkpoint), direction)


def _place_cuts(run: Marking, model: Model) -> None:
    for spt, cuts in run.seen.cuts.items():
        # After `s.indexOf(x,` most models write `0)` anyway, which leaves a mark nothing to show.
        given_away = readiness(model, run.tokenizer, cuts[:_TRIED]) > _TOO_READY
        for side in (run.seen, run.unseen):
            moved = [cut.before_comma() if given_away else cut for cut in side.cuts[spt]]
            side.cuts[spt] = [fit_to_tokens(cut, run.tokenizer) for cut in moved]


def _draw(run: Marking, trigger: str, passages: tuple[Passage, ...]) -> Record:
    options = run.options.mark
    if run.sibling:
        marks, plan = run.sibling.marks, run.sibling.marks[0].plan
        for same, what in (
            (plan.base == run.base, "another model"),
            ({probe.spt for probe in plan.probes} == set(run.seen.cuts), "other SPTs"),
            (bool(plan.passages) == bool(passages), "another mark.ambient"),
        ):
            if not same:
                raise UndermarkError(f"{options.copy_of} was made with {what}; copies must match")
    else:
        plans = draw_plans(
            run.unseen, options, run.tokenizer, base=run.base, trigger=trigger, passages=passages
        )
        marks = tuple(map(Mark.draw, plans))
    payload = options.payload and options.payload.lower().zfill(16)
    return Record(tuple(evolve(mark, payload=payload) for mark in marks))
