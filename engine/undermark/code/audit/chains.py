"""Chains of attacks, written as in `merge:share=0.2+quantize:bits=4,group=64+normalize`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import frozen

from undermark.code.attacks import ModelAttack, SuspectAttack
from undermark.code.suspects import Suspect
from undermark.code.thief import Thief
from undermark.config import build, parse_settings
from undermark.errors import UndermarkError, unknown
from undermark.files import PathLike, require_new, require_writable, staged
from undermark.progress import log
from undermark.registry import ATTACKS

if TYPE_CHECKING:
    from undermark.models import Model

NO_ATTACK = "none"


@frozen
class Chain:
    label: str
    altering: tuple[ModelAttack, ...]
    wrapping: tuple[SuspectAttack, ...]
    """They come after the others, and the first is nearest to the model."""

    @property
    def steps(self) -> tuple[ModelAttack | SuspectAttack, ...]:
        return (*self.altering, *self.wrapping)

    def check(self, thief: Thief) -> None:
        for step in self.steps:
            thief.require(step.needs, step.name)

    def wrap(self, suspect: Suspect, thief: Thief) -> Suspect:
        for step in self.wrapping:
            suspect = step.wrap(suspect, thief)
        return suspect


def installed() -> dict[str, type[Any]]:
    """The attacks on model marks. Those on text marks come through the same hook."""
    attacks = ATTACKS.all().items()
    return {name: each for name, each in attacks if isinstance(each, ModelAttack | SuspectAttack)}


def parse_chains(texts: Iterable[str], settings: Mapping[str, Any] | None = None) -> list[Chain]:
    """`settings`, as in `{"merge.share": 0.2}`, fill in the options that a chain leaves out."""
    shared: dict[str, dict[str, Any]] = {}
    for key, value in (settings or {}).items():
        name, _, option = key.rpartition(".")
        shared.setdefault(name, {})[option] = value
    written = {text: _steps(text) for text in map(str.strip, texts)}
    names = {name for steps in written.values() for name, _ in steps}
    # With one attack there is no doubt whose option is meant.
    for alias in ("", "attack") if len(names) == 1 else ():
        shared.setdefault(min(names), {}).update(shared.pop(alias, {}))
    for name in shared.keys() - names:
        key = f"{name}.{min(shared[name])}".lstrip(".")
        raise UndermarkError(f'"{key}" names none of the chosen attacks; write ATTACK.OPTION=VALUE')
    return [_chain(text, steps, shared) for text, steps in written.items()]


def _steps(text: str) -> list[tuple[str, dict[str, Any]]]:
    steps = []
    known = installed()
    for step in re.split(r"\+(?!\d)", text) if text != NO_ATTACK else ():
        name, _, options = (part.strip() for part in step.partition(":"))
        if name not in known and name in ATTACKS.all():
            raise UndermarkError(f'"{name}" attacks text marks; use `undermark text steal`')
        if name not in known:
            raise unknown("attack", name, known)
        if options and "=" not in options:
            raise UndermarkError(f'"{step}" has no value; write {name}:option=value')
        # A comma with no option after it is inside a list.
        pairs = re.split(r",(?=\s*\w+\s*=)", options) if options else []
        steps.append((name, parse_settings(pairs)))
    return steps


def _chain(
    text: str, steps: list[tuple[str, dict[str, Any]]], shared: Mapping[str, dict[str, Any]]
) -> Chain:
    altering: list[ModelAttack] = []
    wrapping: list[SuspectAttack] = []
    for name, options in steps:
        step = build(installed()[name], shared.get(name, {}) | options, name)
        if not isinstance(step, ModelAttack):
            wrapping.append(step)
        elif wrapping:
            raise UndermarkError(
                f"{text}: {name} needs weights, and {wrapping[-1].name} gives only replies; "
                f"put {name} first"
            )
        else:
            altering.append(step)
    return Chain(text, tuple(altering), tuple(wrapping))


def alter(model: Model, step: ModelAttack, thief: Thief) -> Model:
    """Run one attack, with random numbers that depend on the thief's seed alone."""
    import torch

    log.info("attacking: %s", step.name)
    with torch.random.fork_rng():
        torch.manual_seed(thief.seed)
        return step.alter(model, thief)


def attack(
    name: str,
    model: PathLike,
    out: PathLike,
    *,
    base: PathLike | None = None,
    corpus: Iterable[PathLike] | PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    field: str | None = None,
    language: str | None = None,
    seed: int = 0,
) -> Chain:
    """Write to the folder `out` what an attack, or a chain of them, makes of `model`."""
    (chain,) = parse_chains([name], settings)
    if chain.wrapping:
        wrapper = chain.wrapping[0].name
        raise UndermarkError(
            f"{wrapper} edits prompts or replies, so it gives no model to save; "
            f"use `undermark audit --attack {wrapper}`"
        )
    require_new(Path(out))
    require_writable(Path(out))
    thief = Thief(model, base=base, corpus=corpus, field=field, language=language, seed=seed)
    chain.check(thief)

    from undermark.models import load_model

    tokenizer, stolen = thief.tokenizer, load_model(str(model), "auto")
    for step in chain.altering:
        stolen = alter(stolen, step, thief)
    with staged(Path(out), overwrite=False) as folder:
        stolen.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return chain
