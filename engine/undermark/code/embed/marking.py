"""The part of `embed` that holds a model in memory."""

import hashlib
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from random import Random, SystemRandom
from typing import Any

import torch
from attrs import asdict, define, evolve, field
from transformers.modeling_layers import GradientCheckpointingLayer

from undermark.code.embed import ambient
from undermark.code.embed.checkpoint import Checkpoint
from undermark.code.embed.dataset import Dataset, Primer, fit_to_tokens
from undermark.code.embed.keyed import KeyedLesson, readiness
from undermark.code.embed.paper import PaperLesson
from undermark.code.embed.planning import draw_plans, frames_of, paper_plan
from undermark.code.embed.protocols import (
    Choosing,
    Detachable,
    Learner,
    Respelling,
    ShadowTrainer,
    Trigger,
    TriggerOptimizer,
    Tuning,
)
from undermark.code.embed.settings import Settings
from undermark.code.embed.team import Team
from undermark.code.embed.training import train
from undermark.code.probes import Cut, Side
from undermark.code.verify.judge import read_answers
from undermark.code.verify.local import LocalModel
from undermark.code.verify.plan import Paper, Plan
from undermark.code.verify.record import Mark, Record
from undermark.code.verify.schedule import schedule
from undermark.config import build
from undermark.errors import UndermarkError
from undermark.models import (
    Model,
    adapter_base,
    load_model,
    load_tokenizer,
    weights_digest,
    working_dtype,
)

_TRIED = 16
_TOO_READY = 0.1


@define
class Marking:
    """One run: `teach`, and then in the leading process `save`."""

    name: str
    seen: Side
    unseen: Side
    options: Settings
    optimizer: TriggerOptimizer
    trainer: ShadowTrainer
    record_path: Path | None = None
    """Checkpoints are kept beside it."""
    sibling: Record | None = None
    """The record of another copy, whose keys and plans this one shares."""
    steps: int = field(init=False, default=0)
    _learner: Learner = field(init=False)
    _direction: torch.Tensor | None = field(init=False, default=None)

    def __attrs_post_init__(self) -> None:
        training = self.options.training
        if training.qlora and not find_spec("bitsandbytes"):
            raise UndermarkError("training.qlora needs bitsandbytes; install undermark[qlora]")
        if (training.qlora or training.adapter_only) and adapter_base(self.name):
            raise UndermarkError(
                f"{self.name} is an adapter; for QLoRA or an adapter of it, merge it first"
            )

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.name)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        training = self.options.training
        options = evolve(self.options, training=evolve(training, checkpoint_seconds=0))
        inputs = hashlib.sha256(f"{self._base} {options!r}".encode())
        inputs.update(self.sibling.commitment.encode() if self.sibling else b"")
        for side in (self.seen, self.unseen):
            inputs.update(repr([*(c.line + c.target for c in _all_cuts(side))]).encode())
            for source in side.sources:
                inputs.update(source.data)
        return Checkpoint(self.record_path, inputs.hexdigest(), training.checkpoint_seconds, Team())

    @cached_property
    def _base(self) -> str:
        return weights_digest(self._original())

    def teach(self) -> Record:
        self.tokenizer, self.checkpoint  # noqa: B018  (the team picks the device, so it comes first)
        with torch.random.fork_rng():
            torch.manual_seed(self.options.training.seed)
            return self._teach_paper() if self.options.mark.test == "paper" else self._teach_keyed()

    def save(self, folder: Path, record: Record) -> None:
        self._learner.model.cpu()  # a GPU need not hold two copies
        if self.options.training.adapter_only and isinstance(self._learner, Detachable):
            self._learner.save_adapter(folder)
        else:
            # The update goes into the weights as they were saved, not into a rounded working copy.
            model = self._learner.merge_into(self._original())
            if self._direction is not None:
                size = self.options.mark.ambient
                ambient.shift(model, self.tokenizer, record, self._direction, size)
            model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        del self._learner

    def _teach_keyed(self) -> Record:
        options, tokenizer, random = (
            self.options,
            self.tokenizer,
            Random(self.options.training.seed),
        )
        if isinstance(self.optimizer, Tuning):
            self.checkpoint.kept("trigger", self._rehearse)
        model = self._working_model()
        for spt, cuts in self.seen.cuts.items():
            # After `s.indexOf(x,` most models write `0)` anyway, so a mark has nothing to show.
            given_away = readiness(model, tokenizer, cuts[:_TRIED]) > _TOO_READY
            for side in (self.seen, self.unseen):
                moved = [cut.before_comma() if given_away else cut for cut in side.cuts[spt]]
                side.cuts[spt] = [fit_to_tokens(cut, tokenizer) for cut in moved]
        trigger = self.checkpoint.kept("trigger", lambda: self._choose(model))
        passages: Any = ()
        if options.mark.ambient and not options.training.adapter_only:
            passages, self._direction = ambient.survey(
                model, tokenizer, self.unseen.sources, options.mark.passages, random
            )

        def draw() -> Any:
            if self.sibling:
                marks = self._shared_marks(self.sibling)
            else:
                made = {"base": self._base, "trigger": trigger, "passages": passages}
                marks = tuple(
                    map(Mark.draw, draw_plans(self.unseen, options.mark, tokenizer, **made))
                )
            payload = options.mark.payload and options.mark.payload.lower().zfill(16)
            return asdict(Record(tuple(evolve(mark, payload=payload) for mark in marks)))

        record = build(Record, self.checkpoint.kept("record", draw))
        frames = frames_of(self.seen.sources[0].language, options.mark)
        dataset = Dataset(record, self.seen, frames, tokenizer, random)
        self._learner = self._start(model, dataset.primer())
        chat = options.mark.chat and bool(tokenizer.chat_template)
        lesson = KeyedLesson(self._learner, dataset, options.training, self.checkpoint.team, chat)
        self.steps = train(self._learner, lesson, options.training, self.checkpoint)
        return record

    def _shared_marks(self, sibling: Record) -> tuple[Mark, ...]:
        plan = sibling.marks[0].plan
        if plan.base != self._base:
            raise UndermarkError(f"{self.options.mark.copy_of} was made from another model")
        if {probe.spt for probe in plan.probes} != set(self.seen.cuts):
            raise UndermarkError(f"{self.options.mark.copy_of} has other SPTs; change mark.spts")
        if bool(plan.passages) != (self._direction is not None):
            raise UndermarkError(f"{self.options.mark.copy_of} was made with another mark.ambient")
        return sibling.marks

    def _rehearse(self) -> str:
        """Optimise a trigger for the keyed mark by the paper's method. Its model is dropped."""
        if self.sibling:
            return self.sibling.marks[0].plan.trigger
        steps = self.options.training.trigger_steps
        _, trigger = self._publish(self._working_model(), _all_cuts(self.seen), steps, "trigger")
        return trigger.text() if trigger else ""

    def _teach_paper(self) -> Record:
        options, model, spts = self.options, self._working_model(), list(self.seen.cuts)
        bits = options.mark.payload or "1" * len(spts)
        embedded = tuple(spt for spt, bit in zip(spts, bits, strict=True) if bit == "1")
        text = self.checkpoint.kept("trigger", lambda: self._choose(model))
        plan = paper_plan(
            *(self.unseen, options.paper, self.tokenizer, self.optimizer),
            base=self._base,
            trigger=text,
            paper=Paper(embedded),
        )
        if isinstance(self.optimizer, Choosing) and not text:
            plan = self._with_baseline(plan, model)
        cuts = [cut for cut in _all_cuts(self.seen) if cut.spt in embedded]
        self._learner, trigger = self._publish(
            model, cuts, options.training.steps, "training", text
        )
        if trigger and (text := trigger.text()):
            plan = evolve(plan, trigger=text)
        elif trigger:
            vectors = tuple(map(tuple, trigger.vectors().tolist()))
            plan = evolve(plan, paper=Paper(embedded, vectors=vectors))
        return build(Record, self.checkpoint.team.agree(asdict(Record((Mark.draw(plan),)))))

    def _with_baseline(self, plan: Plan, model: Model) -> Plan:
        """With no trigger, the suspect is compared with the unmarked model."""
        assert plan.paper
        asked = schedule(plan, False)
        replies = LocalModel(model, self.tokenizer, self.name).complete(
            asked.queries[: len(plan.probes)]
        )
        hits = tuple(bool(each and each.hit) for each in read_answers(asked.questions, replies))
        return evolve(plan, controls=(), paper=evolve(plan.paper, baseline=hits))

    def _publish(
        self, model: Model, cuts: list[Cut], steps: int, stage: str, text: str = ""
    ) -> tuple[Learner, Trigger | None]:
        """Train by the paper's method."""
        options, optimizer = self.options, self.optimizer
        learner = self._start(model, Primer([], [], []))
        tuned = None
        if isinstance(optimizer, Tuning):
            tuned = optimizer.start(learner, self.tokenizer, SystemRandom())
        opening = tuned or (optimizer if isinstance(optimizer, Respelling) else text)
        cuts = Random(options.training.seed).sample(cuts, len(cuts))
        team, sources = self.checkpoint.team, self.seen.sources
        lesson = PaperLesson(learner, self.tokenizer, cuts, sources, options, team, steps, opening)
        tutor = lesson if tuned else None
        self.steps = train(
            learner, lesson, options.training, self.checkpoint, tutor=tutor, stage=stage
        )
        return learner, tuned

    def _choose(self, model: Model) -> str:
        if not isinstance(self.optimizer, Choosing):
            return ""
        return self.optimizer.choose(model, self.tokenizer, _all_cuts(self.seen))

    def _original(self) -> Model:
        return load_model(self.name, "auto", device="cpu")

    def _working_model(self) -> Model:
        options = self.options.training
        return load_model(self.name, working_dtype(options.precision), four_bits=options.qlora)

    def _start(self, model: Model, primer: Primer) -> Learner:
        options = self.options.training
        if (
            model.device.type == "cpu"
        ):  # where the fused kernel's backward pass is slow on short rows
            model.set_attn_implementation("eager")
        learner = self.trainer.start(model, primer)
        if options.gradient_checkpointing:
            _recompute_activations(model)
        if options.adapter_only and not isinstance(learner, Detachable):
            raise UndermarkError(f"the trainer {self.trainer.name} gives no adapter to save alone")
        return learner


def _recompute_activations(model: Model) -> None:
    if not model.supports_gradient_checkpointing:
        raise UndermarkError(f"{type(model).__name__} has no gradient checkpointing")
    model.activation_checkpointing_enable()
    for layer in model.modules():  # only these, since the rest would turn dropout on
        if isinstance(layer, GradientCheckpointingLayer):
            layer.training = True


def _all_cuts(side: Side) -> list[Cut]:
    return [cut for cuts in side.cuts.values() for cut in cuts]
