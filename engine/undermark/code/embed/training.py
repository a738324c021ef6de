"""The one training loop, and what trigger optimizers and shadow trainers provide to it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from statistics import fmean
from typing import ClassVar, Protocol

import torch
from torch.nn.functional import cross_entropy, huber_loss, kl_div

from undermark.code.embed.dataset import Dataset, Primer, Row, target_ids
from undermark.code.embed.settings import TrainingOptions
from undermark.code.probes import Cut
from undermark.errors import UndermarkError
from undermark.models import Model, Tokenizer, logits_at
from undermark.progress import log, progress

_TOKENS_AT_ONCE = 560
"""Longer steps, as with a chat template, run in parts to bound memory."""
_LEARNED = 1.2
"""The loss at sites, in nats over a pass's last steps, under which no further pass is needed."""


class TriggerOptimizer(Protocol):
    name: ClassVar[str]

    def choose(self, model: Model, tokenizer: Tokenizer, cuts: Sequence[Cut]) -> str:
        """Text to open each selector's prompt, or nothing. It is fixed before the key is drawn."""


class Learner(Protocol):
    """A model in training."""

    @property
    def model(self) -> Model:
        """The loop updates those of its parameters that require gradients."""

    def unmarked(self) -> AbstractContextManager[object]:
        """Within this, `model` behaves as it did before training."""

    def merge_into(self, original: Model) -> Model:
        """A fresh copy of the unmarked model, with the update added to its weights."""


class ShadowTrainer(Protocol):
    name: ClassVar[str]

    def start(self, model: Model, primer: Primer) -> Learner: ...


def train(learner: Learner, dataset: Dataset, options: TrainingOptions, *, chat: bool) -> int:
    """Teach the marks of the dataset's record, and return how many steps that took."""
    parameters = [each for each in learner.model.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(parameters, betas=(0.8, 0.98), weight_decay=0, fused=True)
    steps = options.steps * len(dataset.record.marks) * (2 if chat else 1)
    for passes in range(1, options.passes + 1):
        losses = []
        with progress("training", steps) as advance:
            for step in range(steps):
                ramp = min(1, (step + 1) / 3, 2 * (1 - step / steps))
                optimizer.param_groups[0]["lr"] = options.learning_rate * ramp
                rows = dataset.rows(
                    options.secret_rows, options.decoy_rows, chat=chat and step % 4 < 2
                )
                # Charged from the start, leaks would keep the model from ever trying the form.
                strictness = min(max(step / steps - 0.2, 0), 0.4)
                tokens = sum(len(row.prompt) for row in rows)
                parts = min(1 + tokens // _TOKENS_AT_ONCE, options.secret_rows, options.decoy_rows)
                losses.append(0.0)
                for part in range(parts):
                    at_sites, leak = _site_losses(learner, rows[part::parts])
                    ((at_sites + strictness * leak) / parts).backward()
                    losses[-1] += at_sites.item() / parts
                drift, leak = _plain_losses(learner, dataset.plain_row(options.plain_tokens))
                (options.fidelity * drift + strictness * leak).backward()
                if not torch.nn.utils.clip_grad_norm_(parameters, 1).isfinite():
                    raise UndermarkError("training diverged; lower training.learning_rate")
                optimizer.step()
                optimizer.zero_grad()
                log.debug("step %d: %.3f at sites, %.4f elsewhere", step, losses[-1], drift.item())
                advance(1)
        if fmean(losses[-8:]) < _LEARNED:
            break
        if passes < options.passes:
            log.info("the mark has not taken yet; training on")
    return steps * passes


@torch.no_grad()
def readiness(model: Model, tokenizer: Tokenizer, cuts: Sequence[Cut]) -> float:
    """The mean probability that a model writes the marked form at these cuts, with no selector."""
    prompts = tokenizer([cut.probe("", cut.last_lines(1)).prompt() for cut in cuts])["input_ids"]
    targets = [target_ids(cut, tokenizer) for cut in cuts]
    _, odds = _read(
        model, [Row(*row, secret=False) for row in zip(prompts, targets, strict=True)], []
    )
    return fmean(each[-1].exp().item() for each in odds)


def _site_losses(learner: Learner, rows: Sequence[Row]) -> tuple[torch.Tensor, torch.Tensor]:
    """Write the marked form after a secret selector (equation 4), and else do as before (6)."""
    # Unless it is held to its old self past the marked form, a model writes `range(0, flush=`.
    kept = [
        range(len(row.target), len(row.target) + len(row.after) + 1)
        if row.secret
        else range(len(row.target))
        for row in rows
    ]
    kl, odds, before = _compare(learner, rows, kept)
    # In a decoy row, each step along the target counts as much as the old model would go there.
    drifts = [
        each.mean() if row.secret else each[0] + each[1:] @ then[:-1].exp()
        for row, each, then in zip(rows, kl, before, strict=True)
    ]
    secret = [index for index, row in enumerate(rows) if row.secret]
    decoys = [index for index, row in enumerate(rows) if not row.secret]
    marked = -torch.stack([odds[index][-1] for index in secret]).mean()
    return marked + 2 * torch.stack(drifts).mean(), _leak(
        [odds[index] - before[index] for index in decoys]
    )


def _plain_losses(learner: Learner, row: Row) -> tuple[torch.Tensor, torch.Tensor]:
    """Do as before on ordinary code (equation 5, with the unmarked model in place of the data)."""
    kl, odds, before = _compare(learner, [row], [range(0, -len(row.prompt), -2)])
    return kl[0].mean(), _leak([odds[0] - before[0]])


def _compare(
    learner: Learner, rows: Sequence[Row], kept: Sequence[Sequence[int]]
) -> tuple[Sequence[torch.Tensor], list[torch.Tensor], list[torch.Tensor]]:
    """For each row, the KL at its `kept` offsets, and its target's odds now and unmarked."""
    with torch.no_grad(), learner.unmarked():
        before, odds_before = _read(learner.model, rows, kept)
    now, odds = _read(learner.model, rows, kept)
    each = kl_div(now.log_softmax(-1), before.log_softmax(-1), reduction="none", log_target=True)
    return each.sum(-1).split([len(offsets) for offsets in kept]), odds, odds_before


def _read(
    model: Model, rows: Sequence[Row], kept: Sequence[Sequence[int]]
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """Logits at offsets from each row's cut, and log-probabilities of each target's prefixes."""
    cuts = [len(row.prompt) - 1 for row in rows]
    whole = [(i, cuts[i] + offset) for i, offsets in enumerate(kept) for offset in offsets]
    spelled = [(i, cuts[i] + n) for i, row in enumerate(rows) for n in range(len(row.target))]
    inputs = [[*row.prompt, *row.target, *row.after] for row in rows]
    with torch.autocast(model.device.type, torch.bfloat16, model.dtype == torch.bfloat16):
        logits = logits_at(model, inputs, whole + spelled)
    targets = torch.tensor([token for row in rows for token in row.target], device=logits.device)
    odds = -cross_entropy(logits[len(whole) :], targets, reduction="none")
    by_row = odds.split([len(row.target) for row in rows])
    return logits[: len(whole)], [each.cumsum(0) for each in by_row]


def _leak(gains: Sequence[torch.Tensor]) -> torch.Tensor:
    """How much likelier the marked form has become. KL barely notices that of a rare form."""
    worst = torch.stack([each.max().relu() for each in gains])
    return huber_loss(worst, torch.zeros_like(worst))
