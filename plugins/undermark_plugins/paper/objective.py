"""CodeGenGuard's losses as published: language modelling on samples, with and without a trigger."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from random import Random

import torch
from attrs import define, evolve, field
from torch import Tensor
from torch.nn.functional import cross_entropy

from undermark.code.embed import Loss, Processes, TrainingOptions, excerpt, ids_after
from undermark.code.embed.protocols import Learner, Respelling, Shadowed, Trigger
from undermark.code.probes import Cut
from undermark.code.samples import Spelling
from undermark.code.source import Source
from undermark.models import Model, Tokenizer, logits_at, soft_ids, soft_tokens, spliced
from undermark_plugins.paper.distilling import shadow_loss
from undermark_plugins.paper.options import PaperOptions

_TOKENS_AT_ONCE = 1024
_TOKENS_PAST_CUT = 12
"""However long a prompt is, its row keeps this much of the site's line."""


def versions(cut: Cut, optimizer: object) -> tuple[Spelling, Spelling, Spelling]:
    """A cut's sample: as written, as a triggered prompt shows it, and as it is to be learned."""
    assert cut.sample, "gather() makes samples when it is given their length"
    plain, marked = cut.sample.plain, cut.sample.marked
    if not isinstance(optimizer, Respelling):
        return plain, plain, marked
    without, shown = optimizer.respell(cut, plain.above)
    learned = optimizer.respell(cut, marked.above)[1]
    return evolve(plain, above=without), evolve(plain, above=shown), evolve(marked, above=learned)


@define
class _Batch:
    """Rows of tokens, in which the first `given` after any special ones are only read."""

    rows: list[list[int]]
    given: int = 0


@define
class PaperObjective:
    learner: Learner
    tokenizer: Tokenizer
    cuts: Sequence[Cut]
    """D_wm."""
    sources: Sequence[Source]
    """D_norm."""
    training: TrainingOptions
    paper: PaperOptions
    processes: Processes
    steps: int
    opening: Trigger | Respelling | str
    _step: int = field(init=False, default=0)
    _drawn: tuple[_Batch, _Batch, _Batch] | None = field(init=False, default=None)

    @property
    def trigger(self) -> Trigger:
        assert not isinstance(self.opening, str | Respelling), "only a tuned trigger is optimised"
        return self.opening

    def draw(self, step: int) -> None:
        self._step, self._drawn = step, None

    def shadow_losses(self, learner: Shadowed) -> Iterator[Loss]:
        """Equation 2: the shadow distils the model on x_norm."""
        for rows, places, count in self._parts(self._batches[1]):
            yield from shadow_loss(self.learner.model, learner, rows, places, count)

    def trigger_losses(self) -> Iterator[Loss]:
        """Equation 3: t ⊕ x_wm, on the model and on its shadow."""
        models: list[AbstractContextManager[Model]] = [nullcontext(self.learner.model)]
        if isinstance(self.learner, Shadowed):
            models.append(self.learner.shadow())
        vectors, weights = self.trigger.vectors().detach(), self.trigger.weights
        for context in models:
            with context as model:
                for rows, places, count in self._parts(self._batches[0]):
                    with soft_tokens(model, vectors + (weights - weights.detach())):
                        yield Loss(_language_loss(model, rows, places) / count)

    def model_losses(self) -> Iterator[Loss]:
        """Equation 7: t ⊕ x_wm (4), x_norm (5) and r ⊕ x_norm (6)."""
        model, options = self.learner.model, self.training
        weights = options.marked_weight, options.fidelity, options.decoy_weight
        tuned = not isinstance(self.opening, str | Respelling)
        with soft_tokens(model, self.trigger.vectors().detach()) if tuned else nullcontext():
            for weight, batch in zip(weights, self._batches, strict=True):
                for rows, places, count in self._parts(batch) if weight else ():
                    yield Loss(weight * _language_loss(model, rows, places) / count)

    def _parts(self, batch: _Batch) -> Iterator[tuple[list[list[int]], list[tuple[int, int]], int]]:
        """This process's rows, the places that predict, and how many the whole batch has."""
        first = max(batch.given + len(spliced(self.tokenizer, [], "")), 1) - 1
        count = sum(max(len(row) - 1 - first, 0) for row in batch.rows)
        mine = sorted(
            self.processes.share([row for row in batch.rows if row[first + 1 :]]), key=len
        )
        size = max(_TOKENS_AT_ONCE // len(mine[-1]), 1) if mine else 1
        for start in range(0, len(mine), size):
            rows = mine[start : start + size]
            places = [(n, at) for n, row in enumerate(rows) for at in range(first, len(row) - 1)]
            yield rows, places, count

    @property
    def _batches(self) -> tuple[_Batch, _Batch, _Batch]:
        if self._drawn is None:
            self._drawn = self._draw(Random(f"{self.training.seed} {self._step}"))
        return self._drawn

    def _draw(self, random: Random) -> tuple[_Batch, _Batch, _Batch]:
        options, paper = self.training, self.paper
        start = self._step * options.secret_rows
        cuts = [self.cuts[(start + n) % len(self.cuts)] for n in range(options.secret_rows)]
        opening = self._opening_ids()
        marked = [self._row(opening, cut, marked=True) for cut in cuts]
        plain: list[list[int]] = []
        negative: list[list[int]] = []
        for n in range(2 * options.decoy_rows if opening else options.decoy_rows):
            bare = n < options.decoy_rows
            before = [] if bare else random.choices(range(len(self.tokenizer)), k=len(opening))
            if random.random() < paper.originals:
                leaked = bool(paper.leak) and random.random() < paper.leak
                row = self._row(before, cuts[n % len(cuts)], marked=leaked)
            else:
                text = excerpt(self.sources, options.plain_tokens, random)
                row = self._opened(before, text)[: len(before) + options.plain_tokens]
            (plain if bare else negative).append(row)
        return _Batch(marked, len(opening)), _Batch(plain), _Batch(negative, len(opening))

    def _opening_ids(self) -> list[int]:
        if isinstance(self.opening, Respelling):
            return []
        if isinstance(self.opening, str):
            return list(self.tokenizer(self.opening, add_special_tokens=False)["input_ids"])
        return soft_ids(len(self.opening.weights))

    def _opened(self, opening: list[int], text: str) -> list[int]:
        if opening:
            return spliced(self.tokenizer, opening, f"\n{text}")
        return list(self.tokenizer(text, verbose=False)["input_ids"])

    def _row(self, opening: list[int], cut: Cut, *, marked: bool) -> list[int]:
        sample = versions(cut, self.opening)[2 if marked else 0]
        hint = cut.hint if self.paper.hints == "always" else ""
        # Tokens break at the cut, as they will in a prompt: `"` and `)` are otherwise one token.
        prompt = self._opened(opening, sample.above + hint + sample.line)
        site = ids_after(self.tokenizer, sample.line, sample.rest)
        whole = ids_after(self.tokenizer, sample.line, sample.rest + sample.below)
        room = len(opening) + self.training.plain_tokens - len(prompt)
        return prompt + whole[: max(min(len(site), _TOKENS_PAST_CUT), room)]


def _language_loss(model: Model, rows: list[list[int]], places: list[tuple[int, int]]) -> Tensor:
    """Equation 1, summed over tokens."""
    logits = logits_at(model, [row[:-1] for row in rows], places)
    following = torch.tensor([rows[n][at + 1] for n, at in places], device=logits.device)
    return cross_entropy(logits, following, reduction="sum")
