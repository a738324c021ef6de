import numpy as np
import pytest
import torch

from undermark.models import load_model
from undermark.text import Detector, MarkProcessor


@pytest.fixture(scope="module")
def generate(word_model):
    model = load_model(str(word_model), torch.float32)

    def run(processor, prompts, **options):
        torch.manual_seed(0)
        ids = None if prompts is None else torch.tensor(prompts)
        inputs = {} if ids is None else {"input_ids": ids, "attention_mask": (ids != 0).long()}
        if options.pop("embeds", False):
            inputs = {"inputs_embeds": model.get_input_embeddings()(ids)}
        lengths = {"min_new_tokens": 60, "max_new_tokens": 60, "pad_token_id": 0}
        return model.generate(**inputs, **lengths, logits_processor=[processor], **options)[:, -60:]

    return run


def test_sampled_padded_batches_are_detected_without_the_prompt(key, generate):
    rows = generate(MarkProcessor(key, 0), [[0, 0, 5], [7, 8, 9]], do_sample=True)
    assert [found.verdict for found in Detector(key).detect_ids(rows)] == ["detected"] * 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 3, "num_return_sequences": 3},
        {"num_beams": 3, "do_sample": True},
        {"embeds": True, "do_sample": True},
        {"prompt_lookup_num_tokens": 3, "max_matching_ngram_size": 1},
    ],
    ids=["greedy", "beams", "sampled beams", "no prompt ids", "assisted"],
)
def test_every_way_of_decoding_keeps_one_key_for_a_response(make_key, generate, options):
    key = make_key(delta=8.0)
    rows = generate(MarkProcessor(key, 0), [[5, 6, 5, 6, 5]], **options)
    for found in Detector(key).detect_ids(rows):
        assert found.detected
        assert found.green > 0.9 * found.tokens


def test_each_response_draws_its_own_key_even_for_the_same_prompt(make_key, generate):
    key = make_key()
    processor = MarkProcessor(key, 0)
    rows = [*generate(processor, [[5, 6]] * 3), *generate(processor, [[5, 6]] * 3)]
    assert len({found.key for found in Detector(key).detect_ids(rows) if found.detected}) == 6


def test_only_green_candidates_gain_delta_and_the_input_is_kept(make_key):
    key = make_key("kgw-selfhash")
    scores = torch.randn(2, 9000, generator=torch.Generator().manual_seed(0))
    ids, before = torch.tensor([[1, 2, 3], [-1, -1, 4]]), scores.clone()
    gained = MarkProcessor(key)(ids, scores) - scores
    green = key.green_lists().next_green(
        ids.numpy(), np.tile(np.arange(9000), (2, 1)), np.zeros(2, int)
    )
    tried = scores >= scores.topk(40).values[:, -1:]
    assert torch.allclose(gained, 4.0 * (torch.from_numpy(green) & tried), atol=1e-5)
    assert torch.equal(scores, before)


def test_no_green_candidate_leaves_the_logits_alone(make_key):
    scores = torch.arange(504.0)[None]
    processor = MarkProcessor(make_key("kgw-selfhash", gamma=0.001, candidates=2))
    assert torch.equal(processor(torch.tensor([[1, 2, 3]]), scores), scores)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_banned_tokens_stay_banned_when_the_whole_vocabulary_is_tried(make_key, dtype):
    scores = torch.zeros(1, 2000, dtype=dtype)
    scores[:, :1000] = -torch.inf
    marked = MarkProcessor(make_key(candidates=0))(torch.tensor([[1]]), scores)
    assert marked.dtype == dtype
    assert marked[:, :1000].isneginf().all()
    assert 200 < (marked > 0).sum() < 300
