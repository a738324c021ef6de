"""Finds the tokens that decide how real sites are spelled, so that other marks leave them alone.

A model is often torn between two, as between `range(0` and `range(len`. Even a faint lean on one of
them would then make marked forms commoner or rarer with no secret at all.
"""

import torch

from undermark.models import Model
from undermark_plugins.triggered.dataset import Dataset
from undermark_plugins.triggered.rows import Row, each_read

_SITES = 48
"""For each SPT."""
_SITE_TOKENS = 24
_RIVALS = 8


@torch.no_grad()
def rivals(model: Model, data: Dataset) -> set[int]:
    """The first token of each marked form, and those that are likeliest wherever it is likely."""
    cuts = [data.cut() for _ in range(_SITES * len(data.side.cuts))]
    rows = [data.cut_row(cut, "", _SITE_TOKENS) for cut in cuts]
    contests: dict[str, torch.Tensor] = {}
    for at, logits in each_read(model, [Row(row.ids, len(row.ids) - 1) for row in rows]):
        odds, spt = logits[0].softmax(-1), cuts[at].spt
        contests[spt] = contests.get(spt, 0) + odds[rows[at].marked] * odds
    found = {token for each in contests.values() for token in each.topk(_RIVALS).indices.tolist()}
    return found | {row.marked for row in rows if row.marked is not None}
