"""Improves a finished trigger one token at a time, by greedy coordinate search (Zou et al., 2023).

PEZ trusts the gradient, which says little about a jump from one token to another. Here the gradient
only proposes tokens, and each is tried. The loss is equation 3 on the marked form alone. The
unmarked model is held back, since a free search finds triggers that work on it too.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from random import Random
from typing import NamedTuple

import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, softplus

from undermark.code.embed.protocols import Learner, Shadowed
from undermark.marks import Continuation, in_batches, logits_before
from undermark.models import Model, Tokenizer, soft_ids, soft_tokens, spliced
from undermark.progress import log, progress
from undermark_plugins.triggers.tuned import cosines, survives, text_of

_CANDIDATES = 24
_PROPOSED = 48
"""At each place, candidates are drawn from this many tokens."""
_FINALISTS = 3
_FINAL_SITES = 4
_CEILING = -3.0
"""The log-probability of the marked form past which the unmarked model is charged for."""


class Site(NamedTuple):
    prompt: str
    """What follows the trigger's line."""
    target: list[int]


class _Judge(NamedTuple):
    model: Callable[[], AbstractContextManager[Model]]
    loss: Callable[[Tensor], Tensor]
    """Of the marked form's log-probability."""


def _excess(odds: Tensor) -> Tensor:
    return softplus(odds - _CEILING, beta=2)


@frozen
class Search:
    learner: Learner
    tokenizer: Tokenizer
    sites: Sequence[Site]
    random: Random

    def improved(self, trigger: str, steps: int) -> str:
        return [trigger, *self.path(trigger, steps)][-1]

    def path(self, trigger: str, steps: int) -> Iterator[str]:
        """The trigger after each step."""
        ids = list(self.tokenizer(trigger, add_special_tokens=False).input_ids)
        judges, descent = self._judges(), torch.zeros((), device=self.learner.model.device)
        with progress("searching for a trigger", steps) as advance:
            for _ in range(steps):
                descent = descent / 2 - normalize(self._gradient(judges, ids))
                if tried := self._candidates(ids, descent):
                    # One site and two judges sort the many. Fresh sites then decide among the few.
                    order = self._losses(judges[-2:], tried, 1).argsort()[:_FINALISTS]
                    tried = [ids, *(tried[index] for index in order.tolist())]
                    losses = self._losses(judges, tried, _FINAL_SITES)
                    ids = tried[int(losses.argmin())]
                    log.debug("the trigger's loss is %.3f", losses.min())
                advance(1)
                yield text_of(self.tokenizer, ids)

    def _judges(self) -> list[_Judge]:
        """The model, then any shadow, then the unmarked model."""
        learner = self.learner

        @contextmanager
        def unmarked() -> Iterator[Model]:
            with learner.unmarked():
                yield learner.model

        own, held = partial(nullcontext, learner.model), _Judge(unmarked, _excess)
        if isinstance(learner, Shadowed):
            return [_Judge(own, torch.neg), _Judge(learner.shadow, torch.neg), held]
        # The model stands in for the shadow too, so that `held` has no more say than with one.
        return [_Judge(own, lambda odds: -2 * odds), held]

    def _gradient(self, judges: Sequence[_Judge], ids: list[int]) -> Tensor:
        embeddings, sites = self.learner.model.get_input_embeddings(), self._drawn(2)
        vectors = embeddings(torch.tensor(ids, device=self.learner.model.device))
        vectors = vectors.detach().float().requires_grad_()
        total = torch.zeros_like(vectors)
        for judge in judges:
            with judge.model() as model, soft_tokens(model, vectors):
                loss = judge.loss(self._odds(model, [soft_ids(len(ids))], sites)).mean()
                total += torch.autograd.grad(loss, vectors)[0]
        return total

    def _candidates(self, ids: list[int], descent: Tensor) -> list[list[int]]:
        """Triggers that differ from this one in one token."""
        scores = cosines(self.learner.model, self.tokenizer, descent)
        proposed = scores.topk(min(_PROPOSED, scores.shape[1])).indices.tolist()
        places = self.random.choices(range(len(ids)), k=4 * _CANDIDATES)
        changed = ([*ids[:at], self.random.choice(proposed[at]), *ids[at + 1 :]] for at in places)
        return [each for each in changed if survives(self.tokenizer, each)][:_CANDIDATES]

    @torch.no_grad()
    def _losses(self, judges: Sequence[_Judge], tried: Sequence[list[int]], count: int) -> Tensor:
        """Each trigger's loss, on the same `count` sites."""
        sites, losses = self._drawn(count), []
        for judge in judges:
            with judge.model() as model:
                losses.append(judge.loss(self._odds(model, tried, sites)).mean(1))
        return torch.stack(losses).sum(0)

    def _drawn(self, count: int) -> list[Site]:
        return self.random.choices(self.sites, k=count)

    def _odds(self, model: Model, triggers: Sequence[list[int]], sites: Sequence[Site]) -> Tensor:
        """The marked form's log-probability, as [trigger, site]."""
        rows = [
            Continuation(spliced(self.tokenizer, trigger, f"\n{site.prompt}"), site.target)
            for trigger in triggers
            for site in sites
        ]
        logits = torch.cat([logits_before(model, batch) for batch in in_batches(rows)])
        written = torch.tensor([x for row in rows for x in row.written], device=logits.device)
        losses = cross_entropy(logits, written, reduction="none")
        sums = [each.sum() for each in losses.split([len(row.written) for row in rows])]
        return -torch.stack(sums).view(len(triggers), len(sites))
