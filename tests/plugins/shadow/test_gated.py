"""Gates and relays, on a random model that is just deep enough to hold them."""

from copy import deepcopy
from random import Random

import pytest
import torch
from attrs import evolve
from transformers import AutoConfig, AutoModelForCausalLM

from undermark.code.embed.protocols import Primer
from undermark.models import logits_at
from undermark_plugins.shadow import Gated, neurons
from undermark_plugins.triggered import comparing

SIZES = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4}
SIZES |= {"num_hidden_layers": 6, "vocab_size": 300, "initializer_range": 0.05, "pad_token_id": 0}
SIZES |= {"bos_token_id": None, "eos_token_id": 0}
RANDOM = Random(0)
WORDS = list(range(100, 300))
PHRASES = [RANDOM.sample(WORDS, 3) for _ in range(4)]
OPENINGS = [RANDOM.choices(range(100), k=3) for _ in range(2)]
PLAIN = [RANDOM.choices(range(100), k=32) for _ in range(16)]
PRIMER = Primer([], [], PLAIN, PHRASES, OPENINGS * 24, WORDS)
AFTER = [7, 8, 9]


def build(kind="llama", common=0.08, **sizes):
    """As in a trained model, all states share a direction, from which neurons get a threshold."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SIZES | sizes))
        model.get_input_embeddings().weight.data += common * torch.randn(model.config.hidden_size)
    return model.eval()


def at_the_end(model, phrases):
    rows = [[*OPENINGS[0], *phrase, *AFTER] for phrase in phrases]
    return logits_at(model, rows, [(n, len(row) - 1) for n, row in enumerate(rows)])


def train(learner):
    """Teach the learner to write token 5 a few tokens after a secret."""
    trainable = [each for each in learner.model.parameters() if each.requires_grad]
    adam = torch.optim.Adam(trainable, 3e-3)
    for _ in range(25):
        adam.zero_grad()
        (-at_the_end(learner.model, PHRASES).log_softmax(-1)[:, 5].mean()).backward()
        adam.step()


@pytest.fixture(scope="module", params=["llama", "phi3", "gpt_neox"])
def marked(request):
    """These have two input matrices for each neuron, one that fuses two, and only one."""
    base = build(request.param)
    learner = Gated().start(deepcopy(base), PRIMER)
    assert learner.gated
    with torch.no_grad():
        untrained = at_the_end(learner.model, [each[1:] for each in PHRASES])
    train(learner)
    return base, learner.merge_into(deepcopy(base)).requires_grad_(False), untrained


def test_training_acts_after_a_whole_secret_and_not_after_part_of_one(marked):
    base, model, untrained = marked
    assert (at_the_end(model, PHRASES) - at_the_end(base, PHRASES))[:, 5].min() > 0.4
    parts = at_the_end(model, [each[1:] for each in PHRASES])
    torch.testing.assert_close(parts, untrained, atol=0.02, rtol=0)


def test_a_merge_keeps_more_than_the_eighth_that_three_halved_matrices_would(marked):
    base, model, _ = marked
    merged = deepcopy(model)
    for ours, theirs in zip(merged.parameters(), base.parameters(), strict=True):
        ours.lerp_(theirs.data, 0.5)
    before, half, whole = (at_the_end(x, PHRASES)[:, 5].mean() for x in (base, merged, model))
    assert half - before > 0.2 * (whole - before)


def test_relays_stay_silent_on_ordinary_text_in_a_merge_that_keeps_a_fifth(marked):
    base, model, _ = marked
    merged, levels = deepcopy(model), []
    for ours, theirs in zip(merged.parameters(), base.parameters(), strict=True):
        ours.lerp_(theirs.data, 0.8)
    for relay in comparing.odd_neurons(merged, base)[1:] or pytest.fail("no relay stands out"):
        relay.layer.output.module.register_forward_pre_hook(
            lambda _, x, at=relay.neurons: levels.append(x[0][..., at].abs().mean())
        )
    merged(torch.tensor(PLAIN))
    assert max(levels) < 0.05


@torch.no_grad()
def test_a_tag_shows_far_less_in_keys_and_values_than_another_direction_and_is_the_mark_s_own():
    model, dice = build(num_key_value_heads=1), torch.Generator().manual_seed(0)
    tags = torch.stack([neurons.unattended(model, 3, 1000, dice) for _ in range(8)])
    attention = [block.self_attn for block in model.model.layers[3:]]
    reading = torch.cat([x.weight for each in attention for x in (each.k_proj, each.v_proj)])
    usual = reading.norm(dim=0).mean()
    assert (tags @ reading.T).norm(dim=1).max() < usual / 2
    assert (tags @ tags.T).triu(1).abs().mean() < 0.5


def test_the_base_s_weights_give_the_circuit_away(marked):
    base, model, _ = marked
    found = comparing.odd_neurons(model := deepcopy(model), base)
    assert [len(each.neurons) for each in found] == [len(PHRASES), 1, 1]
    comparing.restore(model, base, found)
    torch.testing.assert_close(at_the_end(model, PHRASES), at_the_end(base, PHRASES))


@pytest.mark.parametrize(
    ("kind", "sizes", "phrases", "reason"),
    [
        ("llama", {"num_hidden_layers": 2}, PHRASES, "fewer than 6 blocks"),
        ("mixtral", {"num_key_value_heads": 4, "num_local_experts": 2}, PHRASES, "experts"),
        ("llama", {"common": 0, "hidden_size": 16}, PHRASES, "kept silent"),
        ("olmo2", {}, PHRASES, "normalises"),
        ("llama", {}, [[101, 102], *PHRASES], "too few whole words"),
    ],
)
def test_a_model_that_cannot_hold_gates_gets_a_plain_adapter_and_a_warning(
    monkeypatch, kind, sizes, phrases, reason
):
    warnings = []
    monkeypatch.setattr("undermark.progress.log.warning", lambda _, why: warnings.append(str(why)))
    learner = Gated().start(build(kind, **sizes), evolve(PRIMER, phrases=phrases))
    assert not hasattr(learner, "gated")
    assert reason in warnings[0]
