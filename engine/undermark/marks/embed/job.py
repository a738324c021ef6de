"""One run of `embed`, as each mark sees it: the model, and the means to train it."""

import hashlib
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import torch
from attrs import evolve
from transformers.modeling_layers import GradientCheckpointingLayer

from undermark.code.embed.checkpoint import Checkpoint
from undermark.code.embed.processes import Processes
from undermark.code.embed.protocols import Choosing, Detachable, Learner, Primer
from undermark.code.probes import Cut
from undermark.errors import UndermarkError
from undermark.marks.embed.request import Request
from undermark.marks.reference import Reference
from undermark.models import Model, adapter_base, fingerprint, load_model, working_dtype
from undermark.models.offloading import stand_ins


class Job:
    """`inputs` tells this run's corpus from another's. Its checkpoint is kept beside `record`."""

    def __init__(
        self, name: str, request: Request, *, record: Path | None = None, inputs: str = ""
    ) -> None:
        self.name, self.request, self.settings = name, request, request.settings
        training = self.settings.training
        if training.qlora and not find_spec("bitsandbytes"):
            raise UndermarkError("training.qlora needs bitsandbytes; install undermark[qlora]")
        if (training.qlora or training.adapter_only) and adapter_base(name):
            raise UndermarkError(f"{name} is an adapter; merge it first, for QLoRA or adapter_only")
        self.processes = Processes()
        self.reference = Reference(name)
        """The unmarked model. To train, take a `working_model` and leave this as it is."""
        self.tokenizer = self.reference.tokenizer
        self.base = fingerprint(name)
        self.neutral_tokens: set[int] = set()
        """A mark adds the tokens that no other should favour. Read this only inside a delta."""
        options = evolve(self.settings, training=evolve(training, checkpoint_seconds=0))
        run = hashlib.sha256(f"{self.base} {options!r} {inputs}".encode()).hexdigest()
        self.checkpoint = Checkpoint(record, run, training.checkpoint_seconds, self.processes)

    def working_model(self) -> Model:
        """A fresh copy of the unmarked model, held as the options of training say."""
        options = self.settings.training
        dtype = working_dtype(options.precision)
        return load_model(self.name, dtype, four_bits=options.qlora, offload=True)

    def chosen_trigger(self, model: Model, cuts: Sequence[Cut]) -> str:
        """The trigger that is known before training, or nothing."""
        optimizer = self.request.optimizer

        def choose() -> str:
            if not isinstance(optimizer, Choosing):
                return ""
            return optimizer.choose(model, self.tokenizer, cuts)

        return str(self.checkpoint.kept("trigger", choose))

    def start(self, model: Model, primer: Primer) -> Learner:
        """Make a working model trainable, with the trainer that the config chose."""
        options, trainer = self.settings.training, self.request.trainer
        if model.device.type == "cpu":  # There the fused kernel is slow backwards on short rows.
            model.set_attn_implementation("eager")
        with torch.random.fork_rng(), stand_ins(model):
            torch.manual_seed(options.seed)
            learner = trainer.start(model, primer)
        if options.gradient_checkpointing:
            _recompute_activations(model)
        if options.adapter_only and not isinstance(learner, Detachable):
            raise UndermarkError(f"the trainer {trainer.name} has no adapter to save alone")
        return learner


def _recompute_activations(model: Model) -> None:
    if not model.supports_gradient_checkpointing:
        raise UndermarkError(f"{type(model).__name__} has no gradient checkpointing")
    model.activation_checkpointing_enable()
    for layer in model.modules():  # only these, since the rest would turn dropout on
        if isinstance(layer, GradientCheckpointingLayer):
            layer.training = True
