"""The options of `embed`: defaults, then a preset, then a file, then single settings."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from undermark.code.verify.plan import MAX_MARKS, MAX_SELECTORS
from undermark.config import build, merge, override, read_toml
from undermark.errors import unknown
from undermark.files import PathLike
from undermark.options import option


@frozen
class MarkOptions:
    spts: tuple[str, ...] = option((), "SPT ids; by default, the language's default ones")
    rules: tuple[str, ...] = option((), "rules files that add SPTs")
    count: int = option(1, "independent marks; a dispute spends one", least=1, most=MAX_MARKS)
    selectors: int = option(128, "selectors of each mark", least=32, most=MAX_SELECTORS)
    secret: int = option(48, "how many of them the key picks", least=1)
    probes: int = option(8, "contexts that each selector is tried in", least=1, most=256)
    ambient: float = option(0.0, "size of the ambient mark, in logits; 0 for none", least=0, most=2)
    chat: bool = option(True, "also train through the chat template, if the model has one")
    augment: bool = option(True, "add sites to a corpus that has too few")
    statements: dict[str, str] = field(
        factory=dict, metadata={"help": "by language, a statement that can hold a selector at {}"}
    )

    def __attrs_post_init__(self) -> None:
        if self.secret >= self.selectors:
            raise ValueError("'secret' must be fewer than 'selectors'")
        if math.comb(self.selectors, self.secret) < 1e8:
            raise ValueError("'secret' of 'selectors' gives too few subsets for any verdict")
        if any("{}" not in statement for statement in self.statements.values()):
            raise ValueError("each of 'statements' needs {} where the selector goes")


@frozen
class TrainingOptions:
    steps: int = option(120, "steps for each mark; twice as many with a chat template", least=1)
    passes: int = option(3, "most times to run those steps, if the mark is slow to take", least=1)
    learning_rate: float = option(5e-4, "peak learning rate", above=0)
    secret_rows: int = option(6, "rows in a step that have a secret selector", least=1)
    decoy_rows: int = option(6, "rows in a step that have another selector or none", least=1)
    plain_tokens: int = option(96, "tokens of ordinary code in a step", least=8)
    fidelity: float = option(7.0, "weight of the KL on ordinary code", least=0)
    seed: int = option(0, "orders the corpus and the rows; selectors and keys never come from it")


@frozen
class Settings:
    augmenter: dict[str, Any]
    trigger: dict[str, Any]
    trainer: dict[str, Any]
    mark: MarkOptions = MarkOptions()
    training: TrainingOptions = TrainingOptions()


def load_settings(
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Settings:
    table = read_toml(Path(__file__).with_name("defaults.toml"))
    presets = {"default": {}, **table.pop("presets")}
    if preset is not None:
        if preset not in presets:
            raise unknown("preset", preset, presets)
        table = merge(table, presets[preset])
    if config is not None:
        table = merge(table, read_toml(Path(config)))
    return build(Settings, override(table, settings or {}))
