import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import undermark
from undermark.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

STDLIB = Path(os.__file__).parent


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("plugins")` has `status`, `out` and `err`."""

    def run(*arguments):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a random two-layer Llama with a 600-token byte-level tokenizer."""
    return save_tiny_model(tmp_path_factory.mktemp("tiny-model"), 600)


@pytest.fixture(scope="session")
def markable_model(tmp_path_factory):
    """Like a real model, it has whole tokens for common words, and can be sure of one."""
    words = (Path(undermark.__file__).parent / "code" / "words.toml").read_text()
    return save_tiny_model(
        tmp_path_factory.mktemp("markable"), 3000, [f" {words}"] * 20, width=1024, sureness=3
    )


def save_tiny_model(folder, vocabulary, texts=(), width=256, sureness=1):
    import torch
    from tokenizers import ByteLevelBPETokenizer, Tokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    bpe = ByteLevelBPETokenizer()
    files = [STDLIB / name for name in ("argparse.py", "difflib.py", "pdb.py")]
    lines = [line for file in files for line in file.read_text().splitlines(keepends=True)]
    bpe.train_from_iterator(
        [*lines, *texts], vocab_size=vocabulary, special_tokens=["<eos>"], show_progress=False
    )
    tokenizer = Tokenizer.from_str(bpe.to_str())
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<eos>").save_pretrained(folder)
    torch.manual_seed(0)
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
    model = LlamaForCausalLM(config)
    model.model.norm.weight.data *= sureness
    model.model.embed_tokens.weight.data *= sureness**2
    model.save_pretrained(folder)
    return folder
