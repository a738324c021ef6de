"""ONION (Qi et al., 2021): a token is an outlier if its text has a lower perplexity without it."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import torch

from undermark.errors import UndermarkError
from undermark.models import Model, Tokenizer, context_length
from undermark.progress import progress

Ids = tuple[int, ...]
_NEW_TOKENS_IN_A_PASS = 256
_PROMPTS_AT_ONCE = 256


def without_outliers(
    model: Model, tokenizer: Tokenizer, most: int, window: int, prompts: Sequence[str]
) -> list[str]:
    """Each prompt without those of its tokens, `most` at most, that lower perplexity the most."""
    if "position_ids" not in inspect.signature(model.forward).parameters:
        raise UndermarkError(f"onion cannot score with {type(model).__name__}; give another --base")
    # Something must come before the first token, for that to have a probability too.
    start = tuple(tokenizer("\n")["input_ids"])
    room = context_length(model) - len(start)
    distinct, kept = sorted(set(prompts)), {}
    with progress("ONION", len(distinct)) as advance:
        for at in range(0, len(distinct), _PROMPTS_AT_ONCE):
            texts = distinct[at : at + _PROMPTS_AT_ONCE]
            rows = tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
            drops = perplexity_drops(model, start, [row[:room] for row in rows], window)
            for text, row, drop in zip(texts, rows, drops, strict=True):
                deleted = outliers(drop, most)
                rest = [token for index, token in enumerate(row) if index not in deleted]
                kept[text] = tokenizer.decode(rest, clean_up_tokenization_spaces=False)
            advance(len(texts))
    return [kept[prompt] for prompt in prompts]


def outliers(drops: Sequence[float], most: int) -> set[int]:
    """The places of the largest drops."""
    ranked = sorted(range(len(drops)), key=drops.__getitem__, reverse=True)
    return {index for index in ranked[:most] if drops[index] > 0}


def perplexity_drops(
    model: Model, start: Ids, rows: Sequence[Sequence[int]], window: int
) -> list[list[float]]:
    """For each token, how far its row's log-perplexity falls without it.

    Tokens more than `window` after the gap are taken to keep their probabilities.
    """

    def variants(row: Sequence[int]) -> Iterator[tuple[Ids, Ids]]:
        for index in range(len(row)):
            end = index + 1 + (window or len(row))
            yield (*start, *row[:end]), (*start, *row[:index], *row[index + 1 : end])

    loss = _losses(model, (ids for row in rows for pair in variants(row) for ids in pair))
    drops = []
    for row in rows:
        if (count := len(row)) < 2:
            drops.append([0.0] * count)
            continue
        total = loss[(*start, *row)] - loss.get(start, 0.0)
        without = (total - loss[whole] + loss[gapped] for whole, gapped in variants(row))
        drops.append([total / count - each / (count - 1) for each in without])
    return drops


def _losses(model: Model, sequences: Iterable[Ids]) -> dict[Ids, float]:
    """Each sequence's negative log-likelihood. Sequences that open alike share that work."""
    losses: dict[Ids, float] = {}
    tree = _Tree()
    for ids in sorted(set(sequences)):
        if len(tree.nodes) > _NEW_TOKENS_IN_A_PASS + len(ids):
            losses |= tree.losses(model)
            tree = _Tree()
        tree.add(ids)
    return losses | tree.losses(model) if tree.paths else losses


class _Tree:
    """Sequences as one row for the model, in which each token attends only to its ancestors."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[int, int], int] = {}
        self.paths: dict[Ids, list[int]] = {}

    def add(self, ids: Ids) -> None:
        def child(parent: int, token: int) -> int:
            return self.nodes.setdefault((parent, token), len(self.nodes))

        # A last token is only predicted, so it needs no node.
        self.paths[ids] = list(accumulate(ids[:-1], child, initial=-1))[1:]

    @torch.inference_mode()
    def losses(self, model: Model) -> dict[Ids, float]:
        if not self.nodes:
            return dict.fromkeys(self.paths, 0.0)
        sees = torch.eye(len(self.nodes), dtype=torch.bool)
        for (parent, _), node in self.nodes.items():
            if parent >= 0:
                sees[node] |= sees[parent]
        mask = torch.where(sees, 0, torch.finfo(model.dtype).min).to(model.device, model.dtype)
        logits = model(
            input_ids=torch.tensor([[token for _, token in self.nodes]], device=model.device),
            position_ids=(sees.sum(1)[None] - 1).to(model.device),
            attention_mask=mask[None, None],
            use_cache=False,
        ).logits[0]
        logprobs = logits.float().log_softmax(-1)
        return {
            ids: -logprobs[path, list(ids[1:])].sum().item() for ids, path in self.paths.items()
        }
