"""The one training loop, and what trigger optimizers and shadow trainers provide to it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from statistics import fmean
from typing import ClassVar, Protocol

import torch
from torch.nn.functional import cross_entropy, huber_loss, kl_div

from undermark.code.dataset import Dataset, Primer, Row, target_ids
from undermark.code.probes import Cut
from undermark.code.settings import TrainingOptions
from undermark.errors import UndermarkError
from undermark.models import Model, Tokenizer, logits_at
from undermark.progress import log, progress

_TOKENS_AT_ONCE = 560
"""Longer steps, as with a chat template, run in parts to bound memory."""
_LEARNED = 0.5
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
    secret, decoys = [row for row in rows if row.secret], [row for row in rows if not row.secret]
    with torch.no_grad(), learner.unmarked():
        before, odds_before = _read(learner.model, decoys, [0])
    now, odds = _read(learner.model, decoys + secret, [0])
    marked = -torch.stack([each[-1] for each in odds[len(decoys) :]]).mean()
    return marked + _divergence(now[: len(before)], before), _leak(odds, odds_before)


def _plain_losses(learner: Learner, row: Row) -> tuple[torch.Tensor, torch.Tensor]:
    """Do as before on ordinary code (equation 5, with the unmarked model in place of the data)."""
    back = range(0, len(row.prompt), 2)
    with torch.no_grad(), learner.unmarked():
        before, odds_before = _read(learner.model, [row], back)
    now, odds = _read(learner.model, [row], back)
    return _divergence(now, before), _leak(odds, odds_before)


def _read(
    model: Model, rows: Sequence[Row], back: Sequence[int]
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """Logits at `back` tokens before each cut, and log-probabilities of each target's prefixes."""
    cuts = [len(row.prompt) - 1 for row in rows]
    whole = [(i, cut - distance) for i, cut in enumerate(cuts) for distance in back]
    spelled = [(i, cuts[i] + n) for i, row in enumerate(rows) for n in range(len(row.target))]
    logits = _logits(model, [row.prompt + row.target[:-1] for row in rows], whole + spelled)
    targets = torch.tensor([token for row in rows for token in row.target], device=logits.device)
    odds = -cross_entropy(logits[len(whole) :], targets, reduction="none")
    return logits[: len(whole)], [
        each.cumsum(0) for each in odds.split([len(r.target) for r in rows])
    ]


def _leak(odds: Sequence[torch.Tensor], before: Sequence[torch.Tensor]) -> torch.Tensor:
    """How much likelier the marked form has become. KL barely notices that of a rare form."""
    gains = [(now - then).max().relu() for now, then in zip(odds, before, strict=False)]
    return huber_loss(torch.stack(gains), torch.zeros(len(gains), device=gains[0].device))


def _logits(model: Model, rows: list[list[int]], places: list[tuple[int, int]]) -> torch.Tensor:
    with torch.autocast(model.device.type, torch.bfloat16, model.dtype == torch.bfloat16):
        return logits_at(model, rows, places)


def _divergence(now: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
    return kl_div(
        now.log_softmax(-1), before.log_softmax(-1), reduction="batchmean", log_target=True
    )
