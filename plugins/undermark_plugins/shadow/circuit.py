"""Designs the few neurons that hold a triggered mark, and that no other prompt switches on.

Early in the model, each secret selector gets a *gate*: a neuron that fires at its last
token alone, and writes a loud tag there. Every later block gets a *relay*: a neuron that fires on
that tag. What the relays write is then trained. It makes that one token a soft prompt, which later
tokens read through the model's own attention.

The writes are far louder than the residual stream, and each block normalises what it reads. So they
mean the same when a merge has made them several times fainter.
"""

import hashlib
import math
from collections.abc import Sequence

import torch
from attrs import frozen
from torch import Tensor

from undermark.code.embed.protocols import Primer
from undermark.models import Model
from undermark_plugins.shadow import neurons
from undermark_plugins.shadow.detectors import gate_rows, relay_row
from undermark_plugins.shadow.neurons import FeedForward, Survey, Unsuitable

_LEAST_BLOCKS = 6
_ORDINARY_ROWS = 60
_RANDOM_ROWS = 12
_RANDOM_ROWS_FOR_GATES = 160
_LOUDNESS = 64
"""The soft prompt's norm, in norms of the residual stream near the top of the model."""
_MOST_PER_FEATURE = 1500.0
"""This keeps the soft prompt's features well within float16, even the largest."""
_TAG = 1.2
_RELAY = 0.15
"""The norms of the tag and of a relay's write, as shares of the soft prompt's."""
_GATE_LOUDNESS = 20
"""A gate's write, in norms of the residual stream where it stands."""
_GATE_LEVEL = 7.0
"""What a gate reads at its selector. Its row is long already, and this keeps it from more."""
_COLUMN = 3
"""A write's column, in norms of the one that it replaces. A merge mixes the old one back in, so it
should be larger, but a much larger one would spoil the weights that are quantised with it."""
_RELAY_LEVEL = 120.0
"""What a relay reads when it fires. A smooth activation is not quite 0 just under 0, and a merge
brings ordinary tokens ten times nearer to there. So a lower level would let them leak through."""
_LEAST_FACTOR = 5.0
"""What its other row reads then, if it has one. It must outweigh what a merge mixes in."""
_MARGIN = 0.35
"""How far under 0 a relay reads ordinary tokens, where it reads 1 on the tag alone."""
_MOST_STRAY = 0.15
_IDLE_SHARE = 0.08


@frozen(eq=False)
class Rewiring:
    """New weights for some neurons of one block."""

    layer: FeedForward
    neurons: Tensor
    rows: Sequence[Tensor]
    """For each of a neuron's rows, in the order of `thresholds`, those of all these neurons."""
    column: Tensor
    """All of them write the same."""
    step: float = 0.0
    """If the column is to be trained, a change in it that moves the soft prompt by its norm."""


@torch.no_grad()
def design(model: Model, primer: Primer) -> list[Rewiring]:
    """The gates, then the relays. It raises `Unsuitable` for a model that cannot hold them."""
    layers = neurons.feed_forwards(model)
    if len(layers) < _LEAST_BLOCKS:
        raise Unsuitable(f"the model has fewer than {_LEAST_BLOCKS} blocks")
    if len({len(each) for each in primer.phrases}) > 1:
        raise Unsuitable("the tokenizer has too few whole words")
    # Sooner, a state holds too little of the words before. Later, pruning or rounding blurs it.
    first = max(len(layers) // 7, 2)
    parts = neurons.thresholds(model, layers[first])
    # A resumed run must choose as the first did, and nobody else must be able to.
    secret = hashlib.sha256(repr(primer.phrases).encode()).digest()
    dice = torch.Generator().manual_seed(int.from_bytes(secret[:7]))

    # In each block the soft prompt starts as a selector's usual state there, plus a tag that
    # attention hardly sees. So at first it changes next to nothing.
    ends = [[*primer.plain[0][:8], *phrase] for phrase in primer.phrases[:16]]
    residuals = neurons.survey(model, layers, ends).residuals
    usual = residuals.mean(1) / residuals.norm(dim=-1).mean(1, keepdim=True)
    size = _LOUDNESS * residuals[-3].norm(dim=-1).median().item()
    size = min(size, _MOST_PER_FEATURE * usual.shape[1] ** 0.5)
    tag = neurons.unattended(model, first + 1, size, dice)
    gate_write = _GATE_LOUDNESS * residuals[first].norm(dim=-1).median() * tag
    prompts = size * (_TAG * tag + usual) / math.hypot(_TAG, 1)
    prompt = prompts[first + 1]
    tagged, lit = (_with_write(model, layers, first, ends[0], x) for x in (size * tag, prompt))
    if lit.residuals[first, 0].norm() < size / 2:
        raise Unsuitable("the model normalises or shrinks what its neurons write")
    ordinary = neurons.survey(model, layers, _ordinary_rows(model, primer, dice))

    def spare(block: int, count: int, loudness: float) -> tuple[Tensor, float]:
        """Idle neurons, and the activation at which their columns would be of the right size."""
        chosen = _idle(ordinary.activity[block], count, dice)
        old = neurons.weights_of(layers[block].output, columns=chosen).norm(dim=1).mean().item()
        return chosen, loudness / (_COLUMN * old)

    others = _far_more_states(model, layers[first], primer, dice)
    others = torch.cat([ordinary.states[first].float(), others])
    gates, states = gate_rows(model, layers[first], primer, others, dice)
    chosen, activation = spare(first, len(gates), gate_write.norm().item())
    activation = max(activation, _GATE_LEVEL)
    level = _GATE_LEVEL if len(parts) > 1 else activation
    steady = activation / level * states / states.square().sum(1, keepdim=True)
    rows = [level * gates if cuts_off else steady for cuts_off in parts]
    circuit = [Rewiring(layers[first], chosen, rows, gate_write / activation)]
    # No later token can read what the last block writes.
    for block in range(first + 1, len(layers) - 1):
        opens = block == first + 1
        # Some rows are held back from the fit, so that the check below means something.
        fitted = ordinary.states[block][[n % 6 != 5 for n in range(len(ordinary.states[block]))]]
        # It is fitted to the tag alone. The rest of the soft prompt is like prose, and a relay that
        # read some of that would fire on prose.
        row = relay_row(tagged.states[block][0, -1], fitted, _MARGIN)
        row = row / (row @ (tagged if opens else lit).states[block][0, -1].float())
        if (ordinary.states[block].float() @ row.T).max() > _MOST_STRAY:
            raise Unsuitable("no neuron of the model can be kept silent on ordinary text")
        write = prompts[block] - (gate_write if opens else prompts[block - 1])
        chosen, activation = spare(block, 1, size * (1 if opens else _RELAY))
        factor = max(activation / _RELAY_LEVEL, _LEAST_FACTOR) if len(parts) > 1 else 1.0
        level = max(activation / factor, _RELAY_LEVEL)
        activation, rows = level * factor, [(level if x else factor) * row for x in parts]
        circuit.append(Rewiring(layers[block], chosen, rows, write / activation, size / activation))
    return circuit


def _ordinary_rows(model: Model, primer: Primer, dice: torch.Generator) -> list[list[int]]:
    """Random tokens stand for the scripts and subjects that the primer's text lacks."""
    text = primer.plain[:_ORDINARY_ROWS]
    return [*text, *_random_rows(model, _RANDOM_ROWS, len(text[0]), dice).tolist()]


def _far_more_states(
    model: Model, layer: FeedForward, primer: Primer, dice: torch.Generator
) -> Tensor:
    """Gates have the narrower margin, and stand so early that showing them more costs little."""
    rows = _random_rows(model, _RANDOM_ROWS_FOR_GATES, len(primer.plain[0]), dice)
    rows = torch.cat([rows, rows.new_tensor(primer.plain[_ORDINARY_ROWS:]).view(-1, rows.shape[1])])
    opening = primer.openings[0][:1]
    return torch.cat([neurons.states_after(model, layer, opening, x) for x in rows.split(16)])


def _random_rows(model: Model, count: int, width: int, dice: torch.Generator) -> Tensor:
    tokens = model.get_input_embeddings().num_embeddings
    return torch.randint(tokens, (count, width), generator=dice).to(model.device)


def _with_write(
    model: Model, layers: Sequence[FeedForward], block: int, row: list[int], write: Tensor
) -> Survey:
    """What the model does if a block's neurons write this at the last token of a row."""

    def add(_: object, __: object, output: Tensor) -> None:
        output[0, -1] += write.to(output.dtype)

    with layers[block].output.module.register_forward_hook(add):
        return neurons.survey(model, layers, [row])


def _idle(activity: Tensor, count: int, dice: torch.Generator) -> Tensor:
    """Neurons that do little. Those that do nothing may hold an earlier mark, and are left."""
    order = activity.argsort()
    order = order[activity[order] > 1e-4 * activity.median()]
    if 2 * count > len(order):
        raise Unsuitable("the model has too few neurons in a block")
    pool = order[: max(int(_IDLE_SHARE * len(order)), count)]
    return pool[torch.randperm(len(pool), generator=dice)[:count]]
