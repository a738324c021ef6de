"""CodeGenGuard's mark as published: train a model and its trigger together, then write the plan."""

from collections.abc import Sequence
from random import Random, SystemRandom

from attrs import evolve
from torch import Tensor

from undermark.code.embed import mixed_precision, target_ids, train, train_shadow
from undermark.code.embed.protocols import Choosing, Learner, Primer, Respelling, Shadowed, Tuning
from undermark.code.probes import Cut, Side
from undermark.code.samples import Spelling
from undermark.marks import Job, Trained
from undermark.marks.format2 import REQUEST, Probe, paper_questions, queries_of, score
from undermark.models import LocalModel, Model
from undermark_plugins.paper.distilling import Distillation
from undermark_plugins.paper.objective import PaperObjective, versions
from undermark_plugins.paper.options import PaperOptions
from undermark_plugins.paper.reading import Plan
from undermark_plugins.paper.search import Search, Site


def train_and_plan(
    job: Job, options: PaperOptions, seen: Side, unseen: Side
) -> tuple[Trained, Plan]:
    model, steps = job.working_model(), job.settings.training.steps
    bits = job.settings.mark.payload or "1" * len(seen.cuts)
    embedded = tuple(spt for spt, bit in zip(seen.cuts, bits, strict=True) if bit == "1")
    text = job.chosen_trigger(model, seen.all_cuts)
    plan = draw_plan(job, options, unseen, text, embedded)
    if isinstance(job.request.optimizer, Choosing) and not text:
        plan = evolve(plan, controls=(), baseline=_hits(job, model, plan))

    cuts = [cut for spt in embedded for cut in seen.cuts[spt]]
    learner, found = _train(job, model, seen, cuts, text, steps, "training")
    if isinstance(found, str):
        return Trained(learner, steps), evolve(plan, trigger=found)
    return Trained(learner, steps), evolve(plan, vectors=(*map(tuple, found.tolist()),))


def optimised_trigger(job: Job, seen: Side) -> str:
    """A trigger for the keyed mark. The model that it was optimised with is dropped."""
    steps = job.settings.training.trigger_steps
    _, found = _train(job, job.working_model(), seen, seen.all_cuts, "", steps, "trigger")
    return found if isinstance(found, str) else ""


def draw_plan(
    job: Job, options: PaperOptions, unseen: Side, trigger: str, embedded: tuple[str, ...]
) -> Plan:
    """Held-out samples that stop before the pattern, with the trigger and without (4.3)."""
    cuts = [cut.before_comma() for each in unseen.cuts.values() for cut in each[: options.probes]]
    samples = [(cut, *versions(cut, job.request.optimizer)) for cut in cuts]
    return Plan(
        language=unseen.sources[0].language.name,
        trigger=trigger,
        probes=tuple(_probe(cut, shown, options) for cut, _, shown, _ in samples),
        controls=tuple(_probe(cut, plain, options) for cut, plain, _, _ in samples),
        request=REQUEST,
        max_tokens=max(len(target_ids(cut, job.tokenizer)) for cut in cuts) + 1,
        embedded=embedded,
    )


def _probe(cut: Cut, sample: Spelling, options: PaperOptions) -> Probe:
    hint = "" if options.hints == "never" else cut.hint
    return Probe(cut.spt, sample.above + hint, cut.indent, "{}", cut.line, cut.target)


def _train(
    job: Job, model: Model, seen: Side, cuts: Sequence[Cut], text: str, steps: int, stage: str
) -> tuple[Learner, str | Tensor]:
    """The trained model, and its trigger: a text, or else input embeddings."""
    training, optimizer, tokenizer = job.settings.training, job.request.optimizer, job.tokenizer
    options = job.settings.kinds["paper"]
    assert isinstance(options, PaperOptions)
    learner, tuned = job.start(model, Primer([], [], [])), None
    if isinstance(optimizer, Tuning):
        tuned = optimizer.start(learner, tokenizer, SystemRandom())
    opening = tuned or (optimizer if isinstance(optimizer, Respelling) else text)
    cuts = Random(training.seed).sample(cuts, len(cuts))
    objective = PaperObjective(
        learner, tokenizer, cuts, seen.sources, training, options, job.processes, steps, opening
    )
    tuning = objective if tuned else None
    train(learner, objective, training, job.checkpoint, tuning=tuning, stage=stage)
    if not tuned:
        return learner, text
    if not (text := tuned.text()):
        return learner, tuned.vectors()
    if options.search_steps:
        text = _searched(job, options, learner, seen, cuts, text)
    return learner, text


def _searched(
    job: Job, options: PaperOptions, learner: Learner, seen: Side, cuts: Sequence[Cut], text: str
) -> str:
    """The trigger, improved against a shadow that has caught up with the finished model."""
    training, tokenizer, processes = job.settings.training, job.tokenizer, job.processes
    random = Random(training.seed)
    if isinstance(learner, Shadowed):
        model, tokens = learner.model, options.shadow_tokens
        more = Distillation(model, learner, tokenizer, seen.sources, tokens, processes, random)
        train_shadow(learner, more, training, processes)
    sites = [
        Site(_probe(cut, versions(cut, None)[0], options).prompt(), target_ids(cut, tokenizer))
        for cut in map(Cut.before_comma, cuts)
    ]
    with mixed_precision(training):
        return Search(learner, tokenizer, sites, random).improved(text, options.search_steps)


def _hits(job: Job, model: Model, plan: Plan) -> tuple[bool, ...]:
    """Where the unmarked model writes the marked form. With no trigger, that is the control."""
    questions = paper_questions(plan.probes, (), "", soft=False)
    queries = queries_of(questions, plan.max_tokens, None)
    replies = LocalModel(model, job.tokenizer, job.name).complete(queries)
    pairs = zip(questions, replies, strict=True)
    return tuple(score(reply, question.prompt, question.probe)[0] for question, reply in pairs)
