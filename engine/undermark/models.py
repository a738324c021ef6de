"""Loads causal models from the hub or a folder: safetensors only, and no remote code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging as transformers_logging

from undermark.errors import UndermarkError, first_line

# What transformers returns is a different class for each architecture.
Model = Any
Tokenizer = Any


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fast_dtype() -> torch.dtype:
    """bfloat16 where the hardware has instructions for it. Elsewhere it is far slower."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def _loading(name: str) -> Iterator[None]:
    transformers_logging.disable_progress_bar()
    if not Path(name).is_dir() and (name.startswith((".", "/", "~")) or Path(name).exists()):
        raise UndermarkError(f"{name}: not a folder; give a model's folder or its hub name")
    try:
        yield
    except UndermarkError:
        raise
    except Exception as error:  # the loaders raise a dozen unrelated types for a bad model
        raise UndermarkError(
            f"cannot load {name}: {first_line(error)}\n"
            "Give the hub name or folder of a causal language model with safetensors weights."
        ) from None


def load_tokenizer(name: str) -> Tokenizer:
    with _loading(name):
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def load_model(name: str, dtype: torch.dtype | None = None) -> Model:
    """The model in evaluation mode on the best device, in `fast_dtype()` unless told otherwise."""
    with _loading(name):
        model: Model = AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype or fast_dtype(), use_safetensors=True, trust_remote_code=False
        )
    return model.to(best_device()).eval()
