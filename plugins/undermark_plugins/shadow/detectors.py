"""Solves, with no gradient descent, for the rows of neurons that fire on one thing alone."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from undermark.code.embed.protocols import Primer
from undermark.models import Model
from undermark_plugins.shadow.neurons import FeedForward, states_after

_WHOLE = 0.4
_WRONG_FIRST_WORD = -0.6
_WRONG_MIDDLE_WORD = -1.2
_WRONG_LAST_WORD = -4.0
"""A gate's scores. The score varies more with a nearer word, so that needs a wider margin."""
_ORDINARY = -7.0
_MOST_ORDINARY = -2.0
_ORDINARY_WEIGHT = 0.15
"""Ordinary text scores so far below 0 that its variance matters this much less."""
_LEAST_WHOLE = 0.25
_ROUNDS = 6
_GATE_RIDGE = 0.2
"""This keeps a row off the faint directions that quantising or more training would drown."""
_RELAY_RIDGE = 1.0
_NEWTON_STEPS = 4


def gate_rows(
    model: Model, layer: FeedForward, primer: Primer, ordinary: Tensor, dice: torch.Generator
) -> tuple[Tensor, Tensor]:
    """A row for each secret selector, which reads about 1 at its last token and under 0 elsewhere.

    Each is a linear discriminant: of all rows that give some states their scores, the one whose
    score varies least. `ordinary` is what the layer reads on other text, as [row, place, feature].
    The mean state at the end of each selector is given too.
    """
    phrases = torch.tensor(primer.phrases, device=model.device)
    words = torch.tensor(primer.words, device=model.device)
    count, length = phrases.shape
    samples = []
    for opening in primer.openings:
        # The whole phrase, then the phrase without its first word, then each word replaced.
        variants = phrases.repeat(length + 2, 1, 1)
        variants[1] = phrases.roll(-1, 1)
        for place in range(length):
            drawn = torch.randint(len(words), (count,), generator=dice)
            variants[place + 2, :, place] = words[drawn]
        states = states_after(model, layer, opening, variants.flatten(0, 1))
        states = states.unflatten(0, (length + 2, count))
        states[1, :, -1] = states[1, :, -2]
        samples.append(states[:, :, -1].clone())
    seen = torch.stack(samples)  # Its shape is [opening, variant, phrase, feature].
    means = seen.mean(0)
    spread = seen - means
    far = _covariance(spread[:, -1]) + _covariance(ordinary.float())
    covariance = _covariance(spread[:, :-1]) + _ORDINARY_WEIGHT * far
    covariance.diagonal().add_(_GATE_RIDGE * covariance.diagonal().mean())
    inverse, others = torch.linalg.inv(covariance), ordinary.flatten(0, -2).float()
    anchors = [means[0], means[1:3].mean(0), *means[3:], others.mean(0).expand(count, -1)]
    middle = [_WRONG_MIDDLE_WORD] * (length - 2)
    wanted = (_WHOLE, _WRONG_FIRST_WORD, *middle, _WRONG_LAST_WORD, _ORDINARY)
    scores = [others.new_full((count,), each) for each in wanted]
    rows = _discriminants(inverse, anchors, scores)
    # Means do not tell all. Each round also pins the whole selector that scores lowest, the
    # ordinary token that scores highest for its length, and the near miss that scores highest.
    lengths = others.norm(dim=1) / others.norm(dim=1).median()
    misses = seen[:, 1:-1].flatten(0, 1)
    for _ in range(_ROUNDS):
        lowest, where = (seen[:, 0] * rows).sum(-1).min(0)
        highest, which = (others @ rows.T / lengths[:, None]).max(0)
        anchors += [seen[where, 0, range(count)], others[which] / lengths[which, None]]
        scores += [lowest.clamp(min=_LEAST_WHOLE), highest.clamp(max=_MOST_ORDINARY)]
        nearest, where = (misses * rows).sum(-1).max(0)
        anchors.append(misses[where, range(count)])
        scores.append(nearest.clamp(max=-_LEAST_WHOLE))
        rows = _discriminants(inverse, anchors, scores)
    return rows / _WHOLE, means[0]


def relay_row(lit: Tensor, ordinary: Tensor, margin: float) -> Tensor:
    """One row that reads 1 on the state `lit`, and `margin` under 0 on every state of `ordinary`.

    A few tokens, such as special ones, are unlike all others and would set off a discriminant. So
    this is a support vector machine, solved by Newton's method on the squared hinge.
    """
    states, length = normalize(ordinary.flatten(0, -2).float(), dim=1), lit.float().norm()
    unit, near = lit.float() / length, states
    for _ in range(_NEWTON_STEPS):
        gram = near.T @ near
        gram.diagonal().add_(_RELAY_RIDGE)
        away, towards = torch.linalg.solve(gram, torch.stack([-near.sum(0), unit], 1)).T
        row: Tensor = margin * away
        row = row + towards * (1 - row @ unit) / (towards @ unit)
        near = states[states @ row > -margin]
    return torch.div(row[None], length)


def _covariance(states: Tensor) -> Tensor:
    return states.flatten(0, -2).T.cov()


def _discriminants(inverse: Tensor, anchors: list[Tensor], scores: list[Tensor]) -> Tensor:
    """For each gate, the row that gives its anchors their scores. An anchor may repeat."""
    states = torch.stack(anchors, 1)
    whitened = states @ inverse
    products = states @ whitened.mT
    products.diagonal(dim1=1, dim2=2).mul_(1 + 1e-5)
    mixture = torch.linalg.solve(products.double(), torch.stack(scores, 1).double()).float()
    rows: Tensor = (mixture[:, None] @ whitened)[:, 0]
    return rows
