"""Marks text as a model writes it."""

import numpy as np
import torch
from transformers import LogitsProcessor

from undermark.text.greenlists import GreenLists
from undermark.text.keys import Key
from undermark.text.protocols import Ids, LayeredScheme
from undermark.text.sampling import likeliest, trailing

_TOKENS_AT_ONCE = 2**18


class MarkProcessor(LogitsProcessor):
    """For `model.generate(..., logits_processor=[MarkProcessor(key)])`.

    Where the scheme has several keys, each response draws one. `seed` makes that repeatable.
    Calls that run at the same time need a processor each.
    """

    def __init__(self, key: Key, seed: int | None = None) -> None:
        self._lists = key.green_lists()
        self._sharpen = key.scheme.sharpen if isinstance(key.scheme, LayeredScheme) else 1
        self._random = np.random.default_rng(seed)
        self._seen: Ids = np.empty((0, 0), np.int64)
        self._keys: Ids = np.empty(0, np.int64)
        self._prompt_length = 0

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        scheme = self._lists.scheme
        ids = input_ids.cpu().numpy()
        if 0 < scheme.candidates < scores.shape[1]:
            tokens = likeliest(scores, scheme.candidates)[1]
        else:
            tokens = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        bias = _bias(self._lists, ids, tokens, self._keys_of(ids), scores)
        if self._lists.trace:
            bias += _bias(self._lists.trace, ids, tokens, np.zeros(len(ids), np.int64), scores)
        if self._sharpen != 1:
            return (scores * self._sharpen).scatter_add_(1, tokens, bias)
        return scores.scatter_add(1, tokens, bias)

    def _keys_of(self, ids: Ids) -> Ids:
        """Each row's key: that of the earlier row which it continues, or else a fresh one."""
        count = self._lists.scheme.keys
        if count == 1:
            return np.zeros(len(ids), np.int64)
        keys = self._random.integers(count, size=len(ids))
        known = ids.shape[1] - 1
        # Assisted decoding steps back, so a row may continue only part of an earlier one.
        if self._prompt_length <= known <= self._seen.shape[1] and len(ids) == len(self._seen):
            stayed = (ids[:, :known] == self._seen[:, :known]).all(axis=1)
            keys[stayed] = self._keys[stayed]
            if not stayed.all():  # beam search has moved rows, or these are new prompts
                earlier = dict(zip(map(bytes, self._seen[:, :known]), self._keys, strict=True))
                for row in np.flatnonzero(~stayed):
                    keys[row] = earlier.get(bytes(ids[row, :known]), keys[row])
        else:
            self._prompt_length = ids.shape[1]
        self._seen, self._keys = ids.copy(), keys
        return keys


def _bias(
    lists: GreenLists, ids: Ids, tokens: torch.Tensor, keys: Ids, like: torch.Tensor
) -> torch.Tensor:
    """Delta for each of the tokens that is green after its row of ids."""
    context, step = trailing(ids, lists.scheme.context), max(1, _TOKENS_AT_ONCE // tokens.shape[1])
    rows = [slice(at, at + step) for at in range(0, len(ids), step)]
    green = [lists.next_green(context[r], tokens[r].cpu().numpy(), keys[r]) for r in rows]
    return torch.from_numpy(np.concatenate(green)).to(like) * lists.scheme.delta
