"""Holds a circuit as a LoRA adapter, in which only what the relays write can be trained."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from undermark.models import Model
from undermark_plugins.shadow.circuit import Rewiring
from undermark_plugins.shadow.lora import ADAPTER, Adapter
from undermark_plugins.shadow.neurons import weights_of

_PACE = 64
"""A step of Adam moves a relay's write by this times the rate, in norms of the soft prompt."""


class GatedAdapter(Adapter):
    gated = True

    @torch.no_grad()
    def __init__(self, model: Model, circuit: Sequence[Rewiring]) -> None:
        factors = {name: pair for each in circuit for name, pair in _factors(each)}
        super().__init__(model, 1, 1, {name: len(a) for name, (a, _) in factors.items()})
        self.model.requires_grad_(False)
        trained = {each.layer.output.name for each in circuit if each.step}
        for name, (a, b) in factors.items():
            layer = model.get_submodule(name)
            layer.lora_A[ADAPTER].weight.copy_(a)
            layer.lora_B[ADAPTER].weight.copy_(b).requires_grad_(name in trained)

    @contextmanager
    def unmarked(self) -> Iterator[None]:
        """peft's own switch would leave every factor trainable afterwards."""
        self._scale(0)
        try:
            yield
        finally:
            self._scale(1)

    def _scale(self, scale: float) -> None:
        for layer in self.layers:
            layer.scaling[ADAPTER] = scale


def _factors(rewiring: Rewiring) -> Iterator[tuple[str, tuple[Tensor, Tensor]]]:
    """LoRA's A and B for each matrix. One factor picks the neurons, and the other replaces them."""
    layer, output = rewiring.layer, rewiring.layer.output
    rows = iter(rewiring.rows)
    for matrix in layer.inputs:
        places = layer.rows(matrix, rewiring.neurons)
        new = torch.cat([next(rows) for _ in places])
        change = new - weights_of(matrix, rows=places.flatten())
        yield matrix.name, (change, one_hot(places.flatten(), matrix.outputs).T)
    change = rewiring.column - weights_of(output, columns=rewiring.neurons)
    # Adam moves every weight of B at one rate, so the size of A sets how fast the columns move.
    gain = _PACE * rewiring.step / output.outputs**0.5 or 1
    yield output.name, (gain * one_hot(rewiring.neurons, output.inputs), change.T / gain)
