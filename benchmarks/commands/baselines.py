"""What one would write with transformers and peft alone, in the precision that undermark uses."""

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from undermark.models import fast_dtype


def load(name, dtype=None):
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    return AutoModelForCausalLM.from_pretrained(name, dtype=dtype or fast_dtype()), tokenizer


def generate(name, prompts, tokens, **options):
    model, tokenizer = load(name)
    for start in range(0, len(prompts), 32):
        inputs = tokenizer(prompts[start : start + 32], padding=True, return_tensors="pt")
        tokenizer.decode(model.generate(**inputs, max_new_tokens=tokens, pad_token_id=0, **options))


@torch.no_grad()
def read(name, rows, tokens, dtype=None):
    """The log-probabilities of random rows, one at a time."""
    model, _ = load(name, dtype)
    for ids in torch.randint(1000, (rows, 1, tokens)):
        model(ids).logits.log_softmax(-1)


def finetune(name, steps, rows, tokens):
    model = get_peft_model(load(name)[0], LoraConfig(r=16, target_modules="all-linear"))
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad])
    for ids in torch.randint(1000, (steps, rows, tokens)):
        model(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.merge_and_unload().save_pretrained("out")
