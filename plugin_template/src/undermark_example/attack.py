"""An attack on a model's weights. `undermark audit` runs it along with the built-in ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from undermark.code.attacks import Needs
from undermark.options import option

if TYPE_CHECKING:
    from undermark.code.thief import Thief
    from undermark.models import Model


@frozen
class LowRank:
    """Keeps the largest singular values of each weight matrix, and drops the rest."""

    name: ClassVar[str] = "low-rank"
    needs: ClassVar[Needs] = ()  # "base" for thief.base, "corpus" for thief.sources
    keep: float = option(0.9, "the share of singular values to keep", above=0, most=1)

    def alter(self, model: Model, thief: Thief) -> Model:
        import torch

        for matrix in (each.data for each in model.parameters() if each.dim() == 2):
            left, values, right = torch.linalg.svd(matrix.float(), full_matrices=False)
            values[max(round(self.keep * len(values)), 1) :] = 0
            matrix.copy_(left * values @ right)
        return model
