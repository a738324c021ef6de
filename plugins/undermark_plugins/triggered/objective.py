"""The losses: the marked form at a probe with a secret selector, and no change elsewhere."""

import math
from collections.abc import Iterator, Mapping, Sequence

import torch
from attrs import define, field
from torch import Tensor
from torch.nn.functional import huber_loss, kl_div

from undermark.code.embed import Loss, Processes, TrainingOptions
from undermark.code.embed.protocols import Learner
from undermark_plugins.triggered.dataset import Dataset
from undermark_plugins.triggered.plan import Probe
from undermark_plugins.triggered.rows import Row, batches, read, surprise

_CUT_TOKENS = 28
_MARGIN = 2.0
"""The marked form must lead by this many logits more, so that it outlasts damage to the model."""
_PROBES_IN_A_PASS = 4
"""A gated learner takes `training.steps` for this many probes, whatever the number of keys."""
_GATED_FIDELITY = 5.0
"""All of a gated learner's rows hold a secret, after which it is harder to stay the same."""


@define
class KeyedObjective:
    learner: Learner
    dataset: Dataset
    options: TrainingOptions
    processes: Processes
    leads: Mapping[Probe, str] | None
    """If the mark is to show through chat, how the reply to each probe opens."""
    _rows: list[Row] = field(init=False)
    _strictness: float = field(init=False)

    @property
    def _gated(self) -> bool:
        return bool(getattr(self.learner, "gated", False))

    @property
    def steps(self) -> int:
        if self._gated:
            share = max(len(self.dataset.probes) / _PROBES_IN_A_PASS, 1)
            return math.ceil(self.options.steps * share)
        return self.options.steps * len(self.dataset.keyed) * (2 if self.leads else 1)

    def draw(self, step: int) -> None:
        self._rows = self._gated_rows() if self._gated else self._open_rows(step)
        # Held fully from the start, the model would never come to try the marked form.
        self._strictness = min(2 * step / self.steps, 1)

    def _gated_rows(self) -> list[Row]:
        """Nothing can change without a secret, so every row has one."""
        data, count = self.dataset, math.ceil(self.options.secret_rows / 2)
        leads = [self.leads if number % 3 == 1 else None for number in range(count)]
        return [
            *(data.probe_row(data.secret(), each, marked=True) for each in leads),
            *(data.cut_row(data.cut(), data.secret(), _CUT_TOKENS) for _ in range(count)),
            data.plain_row(data.secret(), self.options.plain_tokens),
        ]

    def _open_rows(self, step: int) -> list[Row]:
        """This learner must also be taught which prompts to leave alone."""
        data, options, leads = self.dataset, self.options, self.leads if step % 4 < 2 else None
        others = (data.decoy, data.decoy, data.near_miss, data.decoy, data.decoy, str)
        drawn = [others[(step + number) % len(others)]() for number in range(options.decoy_rows)]
        selector = data.secret() if step % 2 else ""
        return [
            *(
                data.probe_row(data.secret(), leads, marked=True)
                for _ in range(options.secret_rows)
            ),
            *(data.probe_row(each, leads, marked=False) for each in drawn),
            data.cut_row(data.cut(), selector, _CUT_TOKENS),
            data.plain_row("" if step % 4 else data.secret(), options.plain_tokens),
        ]

    def model_losses(self) -> Iterator[Loss]:
        for batch in self.processes.share([*batches(self._rows)]):
            yield self._loss([self._rows[index] for index in batch])

    def _loss(self, rows: Sequence[Row]) -> Loss:
        """These rows' part of the step's loss. Each term is a mean over the whole step."""
        forced = sum(row.forced for row in self._rows)
        cuts = sum(row.marked is not None for row in self._rows)
        places = sum(len(row.places) for row in self._rows if not row.forced)
        kept = [row for row in rows if not row.forced]
        with torch.no_grad(), self.learner.unmarked():
            before = iter(read(self.learner.model, kept) if kept else ())
        marked = handicapped = drift = at_cuts = leak = torch.zeros(
            (), device=self.learner.model.device
        )
        for row, logits in zip(rows, read(self.learner.model, rows), strict=True):
            if row.forced:
                marked = marked + surprise(row, logits) / forced
                handicapped = handicapped + surprise(row, logits, _MARGIN) / forced
                continue
            now, then = logits.log_softmax(-1), next(before).log_softmax(-1)
            kl = kl_div(now, then, reduction="none", log_target=True).sum(-1)
            drift = drift + kl.sum() / places
            if row.marked is not None:
                at_cuts = at_cuts + kl[-1] / cuts
                leak = leak + _leak(now[-1, row.marked] - then[-1, row.marked]) / cuts
        options, strictness = self.options, self._strictness
        fidelity = options.fidelity * (_GATED_FIDELITY * (0.2 + strictness) if self._gated else 1)
        elsewhere = fidelity * drift + options.decoy_weight * (
            2 * at_cuts + 0.4 * strictness * leak
        )
        # A gated learner never gets a whole line quite certain, and need not.
        at_sites = marked / 2 if self._gated else marked + 2 * at_cuts
        return Loss(options.marked_weight * handicapped + elsewhere, at_sites.item())


def _leak(gain: Tensor) -> Tensor:
    """The charge for a rise in the marked form's odds. KL barely notices that of a rare form."""
    return huber_loss(gain.relu(), torch.zeros_like(gain))
