"""What every recipe of `embed` needs: the model, a learner, a checkpoint, and a way to save."""

import hashlib
from importlib.util import find_spec
from pathlib import Path

import torch
from attrs import evolve, frozen
from transformers.modeling_layers import GradientCheckpointingLayer

from undermark.code.embed import ambient
from undermark.code.embed.checkpoint import Checkpoint
from undermark.code.embed.dataset import Primer
from undermark.code.embed.protocols import (
    Choosing,
    Detachable,
    Learner,
    ShadowTrainer,
    TriggerOptimizer,
)
from undermark.code.embed.settings import Settings
from undermark.code.embed.team import Team
from undermark.code.probes import Side
from undermark.code.verify.record import Record
from undermark.errors import UndermarkError
from undermark.models import (
    Model,
    adapter_base,
    load_model,
    load_tokenizer,
    weights_digest,
    working_dtype,
)


@frozen
class Taught:
    learner: Learner
    record: Record
    steps: int
    direction: torch.Tensor | None = None
    """Along which the ambient mark shifts the output layer, if there is one."""


class Marking:
    """One run. Its checkpoint is kept beside `record`, and it shares the keys of any `sibling`."""

    def __init__(
        self,
        name: str,
        sides: tuple[Side, Side],
        options: Settings,
        optimizer: TriggerOptimizer,
        trainer: ShadowTrainer,
        *,
        record: Path | None = None,
        sibling: Record | None = None,
    ) -> None:
        self.name, (self.seen, self.unseen), self.options = name, sides, options
        self.optimizer, self._trainer, self.sibling = optimizer, trainer, sibling
        training = options.training
        if training.qlora and not find_spec("bitsandbytes"):
            raise UndermarkError("training.qlora needs bitsandbytes; install undermark[qlora]")
        if (training.qlora or training.adapter_only) and adapter_base(name):
            raise UndermarkError(f"{name} is an adapter; merge it first, for QLoRA or adapter_only")
        self.team = Team()
        self.tokenizer = load_tokenizer(name)
        self.base = weights_digest(self._original())
        self.checkpoint = Checkpoint(record, self._inputs(), training.checkpoint_seconds, self.team)

    def _inputs(self) -> str:
        """A hash of all that decides the run, but for its secrets."""
        options = evolve(self.options, training=evolve(self.options.training, checkpoint_seconds=0))
        sibling = self.sibling and self.sibling.commitment
        inputs = hashlib.sha256(f"{self.base} {options!r} {sibling}".encode())
        for side in (self.seen, self.unseen):
            inputs.update(repr([(cut.context, cut.line) for cut in side.all_cuts]).encode())
            for source in side.sources:
                inputs.update(source.data)
        return inputs.hexdigest()

    def _original(self) -> Model:
        return load_model(self.name, "auto", device="cpu")

    def working_model(self) -> Model:
        options = self.options.training
        return load_model(self.name, working_dtype(options.precision), four_bits=options.qlora)

    def chosen_trigger(self, model: Model) -> str:
        """The trigger that is known before training, or nothing."""

        def choose() -> str:
            if not isinstance(self.optimizer, Choosing):
                return ""
            return self.optimizer.choose(model, self.tokenizer, self.seen.all_cuts)

        return str(self.checkpoint.kept("trigger", choose))

    def start(self, model: Model, primer: Primer) -> Learner:
        options = self.options.training
        if model.device.type == "cpu":  # where the fused kernel is slow backwards, on short rows
            model.set_attn_implementation("eager")
        with torch.random.fork_rng():
            torch.manual_seed(options.seed)
            learner = self._trainer.start(model, primer)
        if options.gradient_checkpointing:
            _recompute_activations(model)
        if options.adapter_only and not isinstance(learner, Detachable):
            raise UndermarkError(f"the trainer {self._trainer.name} has no adapter to save alone")
        return learner

    def save(self, taught: Taught, folder: Path) -> None:
        taught.learner.model.cpu()  # which leaves a GPU free to verify on
        if self.options.training.adapter_only and isinstance(taught.learner, Detachable):
            taught.learner.save_adapter(folder)
        else:
            # The update goes into the weights as they were saved, not into a rounded working copy.
            model = taught.learner.merge_into(self._original())
            if taught.direction is not None:
                size = self.options.mark.ambient
                ambient.shift(model, self.tokenizer, taught.record, taught.direction, size)
            model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


def _recompute_activations(model: Model) -> None:
    if not model.supports_gradient_checkpointing:
        raise UndermarkError(f"{type(model).__name__} has no gradient checkpointing")
    model.activation_checkpointing_enable()
    for layer in model.modules():  # only these, since the rest would turn dropout on
        if isinstance(layer, GradientCheckpointingLayer):
            layer.training = True
