"""A model and a corpus small enough for tests, which need no download."""

from __future__ import annotations

import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from undermark.files import PathLike

if TYPE_CHECKING:
    from torch import Tensor

    from undermark.models import Model

_STDLIB = Path(os.__file__).parent
CORPUS = (_STDLIB / "email", _STDLIB / "xml")
"""Enough files for both sides of the split."""


def save_tiny_model(folder: PathLike, *, markable: bool = False) -> Path:
    """Write a random two-layer Llama with a 600-token byte-level tokenizer, the same each time.

    A `markable` one is larger, and `embed` can mark it in seconds. Like a real model, it has
    whole tokens for common words, and can be sure of one.
    """
    import torch
    from tokenizers import ByteLevelBPETokenizer, Tokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    vocabulary, width, sureness = (3000, 1024, 3) if markable else (600, 256, 1)
    texts = [
        (_STDLIB / name).read_text("utf-8") for name in ("argparse.py", "difflib.py", "pdb.py")
    ]
    lines = [line for text in texts for line in text.splitlines(keepends=True)]
    if markable:
        lines += [
            " " + files("undermark.code.embed").joinpath("words.toml").read_text("utf-8")
        ] * 20
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        lines, vocab_size=vocabulary, special_tokens=["<eos>"], show_progress=False
    )
    tokenizer = Tokenizer.from_str(bpe.to_str())
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<eos>").save_pretrained(folder)
    config = LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=64,
        intermediate_size=width,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=512,
        initializer_range=0.1,
        bos_token_id=None,
        eos_token_id=0,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = LlamaForCausalLM(config)
    model.model.norm.weight.data *= sureness
    model.model.embed_tokens.weight.data *= sureness**2
    model.save_pretrained(folder)
    return Path(folder)


def model_name(model: PathLike | None) -> str:
    """`model`, or else the folder of a tiny one that lasts as long as this process."""
    return str(model or _kept_model().name)


@cache
def _kept_model() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="undermark-")
    save_tiny_model(folder.name)
    return folder


def behaviour(model: Model) -> Tensor:
    """A model's log-probabilities on a fixed row, by which two models are compared."""
    import torch

    from undermark.models import logits_at

    row = range(1, 200, 7)
    halved = model.dtype == torch.bfloat16  # a learner may mix types, as the training loop allows
    with torch.no_grad(), torch.autocast(model.device.type, torch.bfloat16, halved):
        return logits_at(model, [row], [(0, at) for at in range(len(row))]).log_softmax(-1).cpu()
