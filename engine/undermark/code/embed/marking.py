"""The part of `embed` that holds a model in memory."""

from random import Random

import torch
from attrs import frozen

from undermark.code.embed import ambient
from undermark.code.embed.dataset import Dataset, fit_to_tokens
from undermark.code.embed.planning import draw_plans, frames_of
from undermark.code.embed.settings import Settings
from undermark.code.embed.training import ShadowTrainer, TriggerOptimizer, readiness, train
from undermark.code.probes import Side
from undermark.code.verify.record import Mark, Record
from undermark.models import (
    Model,
    Tokenizer,
    fast_dtype,
    load_model,
    load_tokenizer,
    weights_digest,
)

_TRIED = 16
_TOO_READY = 0.1


@frozen
class Marked:
    model: Model
    tokenizer: Tokenizer
    record: Record
    steps: int


def mark_model(
    name: str,
    seen: Side,
    unseen: Side,
    options: Settings,
    optimizer: TriggerOptimizer,
    trainer: ShadowTrainer,
) -> Marked:
    random = Random(options.training.seed)
    tokenizer = load_tokenizer(name)
    base = weights_digest(load_model(name, "auto"))
    model = load_model(name, fast_dtype())
    for spt, cuts in seen.cuts.items():
        # After `s.indexOf(x,` most models write `0)` anyway, which leaves a mark nothing to show.
        given_away = readiness(model, tokenizer, cuts[:_TRIED]) > _TOO_READY
        for side in (seen, unseen):
            moved = [cut.before_comma() if given_away else cut for cut in side.cuts[spt]]
            side.cuts[spt] = [fit_to_tokens(cut, tokenizer) for cut in moved]

    trigger = optimizer.choose(model, tokenizer, [c for cuts in seen.cuts.values() for c in cuts])
    passages, direction = (
        ambient.survey(model, tokenizer, unseen.sources, random)
        if options.mark.ambient
        else ((), None)
    )
    plans = draw_plans(
        unseen, options.mark, tokenizer, base=base, trigger=trigger, passages=passages
    )
    record = Record(tuple(map(Mark.draw, plans)))

    if model.device.type == "cpu":  # where the fused kernel's backward pass is slow on short rows
        model.set_attn_implementation("eager")
    frames = frames_of(seen.sources[0].language, options.mark)
    dataset = Dataset(record, seen, frames, tokenizer, random)
    chat = options.mark.chat and bool(tokenizer.chat_template)
    with torch.random.fork_rng():
        torch.manual_seed(options.training.seed)
        learner = trainer.start(model, dataset.primer())
        steps = train(learner, dataset, options.training, chat=chat)
    learner.model.cpu()  # a GPU need not hold two copies
    # The update goes into the weights as they were saved, not into a rounded working copy.
    model = learner.merge_into(load_model(name, "auto"))
    if direction is not None:
        ambient.shift(model, tokenizer, record, direction, options.mark.ambient)
    return Marked(model, tokenizer, record, steps)
