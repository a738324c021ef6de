"""Triggers that follow gradients: as they are (D.2.4), or projected onto tokens (B.2)."""

from random import Random

import torch
from attrs import define, field
from torch import Tensor
from torch.nn.functional import normalize

from undermark.code.embed.protocols import Learner
from undermark.errors import UndermarkError
from undermark.models import Model, Tokenizer, logits_at, spliced

_ROWS_AT_ONCE = 8192
_MOST_CANDIDATES = 4096


@torch.no_grad()
def random_embeddings(model: Model, tokenizer: Tokenizer, count: int, random: Random) -> Tensor:
    ids = torch.tensor(random.choices(range(len(tokenizer)), k=count), device=model.device)
    weights: Tensor = model.get_input_embeddings()(ids).float().clone()
    return weights.requires_grad_()


@torch.no_grad()
def cosines(model: Model, tokenizer: Tokenizer, vectors: Tensor) -> Tensor:
    """For each vector, its cosine with each token's input embedding."""
    table, own = model.get_input_embeddings().weight[: len(tokenizer)], normalize(vectors)
    return torch.cat([own @ normalize(x.float()).T for x in table.split(_ROWS_AT_ONCE)], 1)


def text_of(tokenizer: Tokenizer, ids: list[int]) -> str:
    return str(tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))


def survives(tokenizer: Tokenizer, ids: list[int]) -> bool:
    """Whether a prompt that opens with the text of these tokens is tokenised back to them."""
    text = text_of(tokenizer, ids)
    if not text.isprintable() or text != text.strip():  # servers and templates trim
        return False
    return bool(tokenizer(f"{text}\nx")["input_ids"] == spliced(tokenizer, ids, "\nx"))


@define
class Soft:
    weights: Tensor
    learning_rate: float

    def vectors(self) -> Tensor:
        return self.weights.detach()

    def text(self) -> str:
        return ""


@define
class Projected:
    """Each row stands for the nearest token, by cosine, that keeps the trigger's text faithful."""

    weights: Tensor
    learning_rate: float
    learner: Learner
    tokenizer: Tokenizer
    fluency: float
    _likelihoods: dict[tuple[int, ...], Tensor] = field(init=False, factory=dict)

    @torch.no_grad()
    def vectors(self) -> Tensor:
        model = self.learner.model
        found: Tensor = model.get_input_embeddings()(torch.tensor(self._ids(), device=model.device))
        return found.float()

    def text(self) -> str:
        return text_of(self.tokenizer, self._ids())

    @torch.no_grad()
    def _ids(self) -> list[int]:
        ids: list[int] = []
        known, self._likelihoods = self._likelihoods, {}
        for scores in cosines(self.learner.model, self.tokenizer, self.weights):
            if self.fluency:
                odds = known[(*ids,)] if (*ids,) in known else self._likelihood(ids)
                self._likelihoods[(*ids,)] = odds
                scores += self.fluency * odds[: len(scores)]
            nearest = scores.topk(min(_MOST_CANDIDATES, len(scores))).indices.tolist()
            usable = (each for each in nearest if survives(self.tokenizer, [*ids, each]))
            if (token := next(usable, None)) is None:
                raise UndermarkError("no trigger survives this tokenizer; use trigger.use=fixed")
            ids.append(token)
        return ids

    def _likelihood(self, ids: list[int]) -> Tensor:
        """The unmarked model's log-probability of each token, after these open a line."""
        row = [*spliced(self.tokenizer, [], "\n"), *ids]
        with self.learner.unmarked():
            return logits_at(self.learner.model, [row], [(0, len(row) - 1)])[0].log_softmax(-1)
