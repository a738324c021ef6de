"""Finds a model's feed-forward neurons, and reads what they see."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import normalize
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from undermark.models import Matrix, Model, block_matrices, feed_forward_outputs

_TEST_LEVEL = 16.0
_TOKENS_AT_ONCE = 1024
_DIRECTIONS_TRIED = 1024
_LEAST_SEEN = 1 / 24
"""A tag is drawn from this share of those directions, so that two marks get different ones."""


class Unsuitable(Exception):
    """Says why a model cannot hold gates."""


class FarEnough(Exception):
    """Ends a forward pass once the last layer of interest has its input."""


@frozen(eq=False)
class FeedForward:
    """One block's neurons. Each has a row in every one of `inputs`, and a column in `output`."""

    inputs: Sequence[Matrix]
    output: Matrix

    def rows(self, matrix: Matrix, neurons: Tensor) -> Tensor:
        """The rows of these neurons. A matrix that fuses two layers has two sets of them."""
        width = self.output.inputs
        return torch.stack([neurons + start for start in range(0, matrix.outputs, width)])


@frozen(eq=False)
class Survey:
    """What a model does on ordinary rows. The first two hold a tensor for each block."""

    states: Sequence[Tensor]
    """What its neurons read, as [row, place, feature]."""
    activity: Sequence[Tensor]
    """The mean square of each neuron's activation."""
    residuals: Tensor
    """The residual stream at the end of each row, as [block, row, feature], after each block."""


def feed_forwards(model: Model) -> list[FeedForward]:
    """One for each block, in a model whose blocks are all attention and dense neurons."""
    kinds = {type(layer) for layer in DynamicCache(config=model.config).layers}
    matrices, found = block_matrices(model), []
    for output in feed_forward_outputs(model):
        parent, widths = output.name.rpartition(".")[0], (output.inputs, 2 * output.inputs)
        inputs = [
            each
            for each in matrices
            if each.name.rpartition(".")[0] == parent and each.outputs in widths
            if each.name != output.name and each.inputs == output.outputs
        ]
        if inputs and not output.experts:
            found.append(FeedForward(inputs, output))
    dense = bool(matrices) and len(found) == matrices[-1].block + 1
    if not (dense and kinds <= {DynamicLayer, DynamicSlidingWindowLayer}):
        raise Unsuitable("the model has experts or recurrent layers")
    return found


def thresholds(model: Model, layer: FeedForward) -> list[bool]:
    """For each of a neuron's rows, whether it passes through the activation function.

    In a gated unit, one row does and the other only multiplies. This is measured, since
    architectures name and order the two as they please.
    """
    width = layer.output.inputs
    parts = [(each, at) for each in layer.inputs for at in range(0, each.outputs, width)]

    def activation(negative: int | None) -> float:
        def level(matrix: Matrix, _: object, __: object, output: Tensor) -> Tensor:
            output = torch.full_like(output, _TEST_LEVEL)
            if negative is not None and parts[negative][0] is matrix:
                output.narrow(-1, parts[negative][1], width).neg_()
            return output

        seen: list[Tensor] = []
        with ExitStack() as stack:
            for matrix in layer.inputs:
                stack.enter_context(matrix.module.register_forward_hook(partial(level, matrix)))
            _stop_at(layer.output, seen, stack)
            model(torch.zeros(1, 1, dtype=torch.long, device=model.device), use_cache=False)
        return seen[0].abs().max().item()

    found = [activation(part) < 1 for part in range(len(parts))]
    if sum(found) != 1 or not math.isclose(
        activation(None), _TEST_LEVEL ** len(parts), rel_tol=0.1
    ):
        raise Unsuitable("the model's activation function is not like ReLU")
    return found


def survey(model: Model, layers: Sequence[FeedForward], rows: Sequence[list[int]]) -> Survey:
    """Run the whole model over rows of one length."""
    states: list[list[Tensor]] = [[] for _ in layers]
    squares: list[list[Tensor]] = [[] for _ in layers]
    ends = []

    def keep(kept: list[Tensor], _: object, inputs: tuple[Tensor, ...]) -> None:
        kept.append(inputs[0])

    def keep_squares(kept: list[Tensor], _: object, inputs: tuple[Tensor, ...]) -> None:
        kept.append(inputs[0].float().square().mean(1))

    with ExitStack() as stack:
        for layer, own, squared in zip(layers, states, squares, strict=True):
            first, last = layer.inputs[0].module, layer.output.module
            stack.enter_context(first.register_forward_pre_hook(partial(keep, own)))
            stack.enter_context(last.register_forward_pre_hook(partial(keep_squares, squared)))
        ids = torch.tensor(rows, device=model.device)
        for batch in ids.split(max(_TOKENS_AT_ONCE // ids.shape[1], 1)):
            output = model(batch, use_cache=False, output_hidden_states=True, logits_to_keep=1)
            ends.append(torch.stack([each[:, -1].float() for each in output.hidden_states[1:]]))
    activity = [torch.cat(each).mean(0) for each in squares]
    return Survey([torch.cat(each) for each in states], activity, torch.cat(ends, 1))


def unattended(model: Model, block: int, size: float, dice: torch.Generator) -> Tensor:
    """A random unit direction of the residual stream that hardly shows in keys and values.

    It is judged from `block` on, by tokens of norm `size`, which no block's own output can turn.
    """
    width = model.get_input_embeddings().weight.shape[1]
    drawn = torch.randn(width, min(width, _DIRECTIONS_TRIED), generator=dice)
    basis = torch.linalg.qr(drawn).Q.T.to(model.device)
    cache: Any = DynamicCache()
    model(inputs_embeds=(size * basis[:, None]).to(model.dtype), cache=cache, use_cache=True)
    overlaps = basis.new_zeros(len(basis), len(basis))
    for layer in cache.layers[block:]:
        for states in (layer.keys, layer.values):
            seen = states.flatten(1).float()
            seen = seen - seen.mean(0)  # This takes out any bias.
            overlaps += seen @ seen.T / seen.square().sum().clamp(min=1e-20)
    # The mean has hidden one direction, which comes first.
    least = torch.linalg.eigh(overlaps).eigenvectors[:, 1 : 1 + math.ceil(_LEAST_SEEN * len(basis))]
    mixture = least.T @ torch.randn(len(basis), generator=dice).to(model.device)
    return normalize(least @ mixture @ basis, dim=0)


def states_after(model: Model, layer: FeedForward, opening: list[int], ids: Tensor) -> Tensor:
    """What a layer's neurons read along each row of `ids`, when that follows `opening`.

    The opening is read once, and no later block runs.
    """
    seen: list[Tensor] = []
    cache: Any = DynamicCache()
    for batch in (ids.new_tensor([opening]), ids):
        cache.reorder_cache(ids.new_zeros(len(batch)))
        with ExitStack() as stack:
            _stop_at(layer.inputs[0], seen, stack)
            model(input_ids=batch, cache=cache, use_cache=True)
    return seen[1].float()


def weights_of(
    matrix: Matrix, *, rows: Tensor | None = None, columns: Tensor | None = None
) -> Tensor:
    """Some rows or columns of a layer, each as a row. They are measured, as it may hold 4 bits."""
    chosen = columns if rows is None else rows
    assert chosen is not None
    dtype = getattr(matrix.module, "compute_dtype", None) or matrix.module.weight.dtype
    zeros = torch.zeros(len(chosen), matrix.inputs, dtype=dtype, device=chosen.device)
    if rows is None:
        ones = zeros.scatter(1, chosen[:, None], 1)
        difference: Tensor = matrix.module(ones).float() - matrix.module(zeros).float()
        return difference
    with torch.enable_grad():
        picked = matrix.module(zeros.requires_grad_()).gather(1, chosen[:, None])
        return torch.autograd.grad(picked.sum(), zeros)[0].float()


def _stop_at(matrix: Matrix, seen: list[Tensor], stack: ExitStack) -> None:
    """Until `stack` closes, a forward pass ends at this layer and leaves its input in `seen`."""

    def stop(_: object, inputs: tuple[Tensor, ...]) -> None:
        seen.append(inputs[0])
        raise FarEnough

    stack.enter_context(matrix.module.register_forward_pre_hook(stop))
    stack.enter_context(suppress(FarEnough))
