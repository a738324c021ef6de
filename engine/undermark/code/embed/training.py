"""The one training loop. Its equations are CodeGenGuard's, and an objective gives their losses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from undermark.code.embed.checkpoint import Checkpoint
from undermark.code.embed.options import TrainingOptions
from undermark.code.embed.processes import Processes
from undermark.code.embed.protocols import Learner, Shadowed, Trigger
from undermark.errors import UndermarkError
from undermark.models import best_device, working_dtype
from undermark.progress import log, progress

_LEARNED = 1.2
"""The loss at sites, in nats over a pass's last steps, under which no further pass is needed."""
_LAST_STEPS = 8


class Loss(NamedTuple):
    """A term of a sum. It is back-propagated before the next is computed, to bound memory."""

    value: Tensor
    at_sites: float = 0.0
    """The part of it that tells whether the mark has taken."""


class Objective(Protocol):
    @property
    def steps(self) -> int:
        """In one pass."""

    def draw(self, step: int) -> None:
        """Choose the rows of the next step, which is `step` of its pass."""

    def model_losses(self) -> Iterator[Loss]: ...


class TriggerObjective(Protocol):
    """What a trigger is optimised by, on the rows that the objective drew."""

    @property
    def trigger(self) -> Trigger: ...

    def shadow_losses(self, learner: Shadowed) -> Iterator[Loss]: ...

    def trigger_losses(self) -> Iterator[Loss]: ...


class _Group:
    """Parameters that one loss updates, with their Adam."""

    def __init__(
        self,
        parameters: Sequence[Tensor],
        rate: float,
        options: TrainingOptions,
        processes: Processes,
    ) -> None:
        self._parameters, self._rate, self._processes = list(parameters), rate, processes
        self._options = options
        self._adam = torch.optim.AdamW(parameters, betas=options.betas, weight_decay=0, fused=True)
        self.state = list(parameters)
        for each in parameters:  # made now, so that a checkpoint can fill them
            self._adam.state[each] = {
                "step": torch.zeros((), device=each.device),
                "exp_avg": torch.zeros_like(each),
                "exp_avg_sq": torch.zeros_like(each),
            }
            self.state += self._adam.state[each].values()

    def descend(self, losses: Iterator[Loss], ramp: float) -> float:
        at_sites = 0.0
        while loss := self._next(losses):
            loss.value.backward(inputs=self._parameters)
            at_sites += loss.at_sites
        at_sites = self._processes.add_up(self._parameters, at_sites)
        if not torch.nn.utils.clip_grad_norm_(self._parameters, 1).isfinite():
            raise UndermarkError("training diverged; lower training.learning_rate")
        self._adam.param_groups[0]["lr"] = self._rate * ramp
        self._adam.step()
        self._adam.zero_grad()
        return at_sites

    def _next(self, losses: Iterator[Loss]) -> Loss | None:
        with mixed_precision(self._options):
            return next(losses, None)


def mixed_precision(options: TrainingOptions) -> torch.autocast:
    """Within this, a learner's products are in the type that `precision` names."""
    halved = working_dtype(options.precision) == torch.bfloat16
    # With its cache, autocast would reuse in training the casts that it made under no_grad.
    return torch.autocast(best_device().type, torch.bfloat16, halved, cache_enabled=False)


def train(
    learner: Learner,
    objective: Objective,
    options: TrainingOptions,
    checkpoint: Checkpoint,
    *,
    tuning: TriggerObjective | None = None,
    stage: str = "training",
) -> int:
    """Minimise the objective, from where the checkpoint stands. Return the steps taken in all."""
    processes, rate, steps = checkpoint.processes, options.learning_rate, objective.steps
    trainable = [each for each in learner.model.parameters() if each.requires_grad]
    model = _Group(trainable, rate, options, processes)
    trigger = shadow = None
    if tuning:  # a shadow acts only through the trigger, so without one it is not trained
        trigger = _Group([tuning.trigger.weights], tuning.trigger.learning_rate, options, processes)
        if isinstance(learner, Shadowed):
            shadow = _Group(learner.shadow_parameters(), rate, options, processes)
    recent = torch.zeros(min(_LAST_STEPS, steps), device=best_device())
    state = [recent, *(each for group in (model, trigger, shadow) if group for each in group.state)]
    done = checkpoint.restore(stage, state)
    for step in range(done):
        objective.draw(step % steps)

    while not done or done % steps or (done < options.passes * steps and recent.mean() > _LEARNED):
        if done and not done % steps:
            log.info("the mark has not taken yet; training on")
        with progress(stage, steps - done % steps) as advance:
            for step in range(done % steps, steps):
                objective.draw(step)
                if tuning and trigger and done < options.trigger_steps:
                    if shadow and isinstance(learner, Shadowed):  # equation 2
                        shadow.descend(tuning.shadow_losses(learner), _ramp(step, steps))
                    tuned = min(options.trigger_steps, steps)
                    trigger.descend(tuning.trigger_losses(), _ramp(step, tuned))  # equation 3
                at_sites = model.descend(objective.model_losses(), _ramp(step, steps))  # 4 to 7
                recent[step % len(recent)] = at_sites
                log.debug("step %d: %.3f at sites", step, at_sites)
                done += 1
                checkpoint.reach(stage, done, state, last=step == steps - 1)
                advance(1)
    return done


def train_shadow(
    learner: Shadowed, objective: Objective, options: TrainingOptions, processes: Processes
) -> None:
    """Minimise the objective in the shadow's parameters alone. A resumed run does this again."""
    shadow = _Group(learner.shadow_parameters(), options.learning_rate, options, processes)
    with progress("distilling", objective.steps) as advance:
        for step in range(objective.steps):
            objective.draw(step)
            shadow.descend(objective.model_losses(), _ramp(step, objective.steps))
            advance(1)


def _ramp(step: int, steps: int) -> float:
    """A short warm-up, and a decay over the second half."""
    return min(1, (step + 1) / max(3, steps // 100), 2 * (1 - step / steps))
