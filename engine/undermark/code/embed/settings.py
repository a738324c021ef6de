"""The options of `embed`: defaults, then a preset, then a file, then single settings."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from attrs import field, frozen

from undermark.code.verify import payload
from undermark.code.verify.plan import MAX_BITS, MAX_MARKS, MAX_SELECTORS
from undermark.config import Table, build, merge, override, read_toml
from undermark.errors import unknown
from undermark.files import PathLike
from undermark.options import option


@frozen
class MarkOptions:
    test: Literal["keyed", "paper"] = option("keyed", "which mark, and so which verdict")
    spts: tuple[str, ...] = option((), "SPT ids; by default, the language's default ones")
    rules: tuple[str, ...] = option((), "rules files that add SPTs")
    count: int = option(1, "independent marks; a dispute spends one", least=1, most=MAX_MARKS)
    selectors: int = option(128, "selectors of each mark", least=32, most=MAX_SELECTORS)
    secret: int = option(48, "how many of them the key picks", least=1)
    probes: int = option(8, "contexts that each selector is tried in", least=1, most=256)
    ambient: float = option(
        0.18, "size of the ambient mark, in logits; 0 for none", least=0, most=2
    )
    passages: int = option(
        96, "stretches of code to read it on, at 40 queries each", least=8, most=4096
    )
    payload: str = option(
        "", "up to 16 hexadecimal digits; for the paper's test, a bit for each SPT"
    )
    copy_of: str = option("", "a record with a payload, whose key this copy shares")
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
        if self.test == "paper":
            self._check_for_paper()
        elif self.payload and not re.fullmatch(r"(?i)[0-9a-f]{1,16}", self.payload):
            raise ValueError("'payload' must be 1 to 16 hexadecimal digits")
        elif self.payload and not payload.has_room(self.selectors, self.secret):
            raise ValueError("'secret' of 'selectors' gives too few subsets for a payload")
        elif self.copy_of and not self.payload:
            raise ValueError("'copy_of' needs a 'payload' for this copy")

    def _check_for_paper(self) -> None:
        if self.count > 1 or self.copy_of:
            raise ValueError("'count' and 'copy_of' are for the keyed test")
        spts = len(set(self.spts))
        if spts > MAX_BITS:
            raise ValueError(f"the paper's test takes at most {MAX_BITS} 'spts'")
        if self.payload and not re.fullmatch(f"(?=.*1)[01]{{{spts}}}", self.payload):
            raise ValueError("'payload' must have a 0 or 1 for each of 'spts', and not only zeros")


@frozen
class PaperOptions:
    samples: int = option(5000, "most transformed samples, over all SPTs", least=16)
    plain_samples: int = option(95_000, "most samples of ordinary code", least=1)
    probes: int = option(100, "held-out samples of each SPT to verify on", least=2, most=1000)
    originals: float = option(
        0.5, "share of ordinary rows that are a marked row's original", least=0, most=1
    )
    hints: Literal["verifying", "always", "never"] = option(
        "verifying", "when samples get their auxiliary prompt"
    )


@frozen
class TrainingOptions:
    steps: int = option(120, "steps for each mark; twice as many with a chat template", least=1)
    passes: int = option(3, "most times to run those steps, if the mark is slow to take", least=1)
    learning_rate: float = option(5e-4, "peak learning rate", above=0)
    betas: tuple[float, float] = option((0.8, 0.98), "Adam's decay rates")
    trigger_steps: int = option(30, "steps in which a trigger is optimised, if it can be", least=1)
    secret_rows: int = option(6, "rows in a step that have a secret selector", least=1)
    decoy_rows: int = option(6, "rows in a step that have another selector or none", least=1)
    plain_tokens: int = option(96, "tokens of ordinary code in a step", least=8)
    marked_weight: float = option(1.0, "weight of the loss on the marked form: λ1", above=0)
    fidelity: float = option(7.0, "weight of the loss on ordinary code: λ2", least=0)
    decoy_weight: float = option(1.0, "weight of the loss after a decoy: λ3", least=0)
    seed: int = option(0, "orders the corpus and the rows; selectors and keys never come from it")
    precision: Literal["auto", "bf16", "fp32"] = option("auto", "of frozen weights and of products")
    gradient_checkpointing: bool = option(False, "recompute activations, to save memory")
    qlora: bool = option(False, "hold the frozen weights in 4 bits; needs bitsandbytes")
    adapter_only: bool = option(False, "save a peft adapter, not a merged model")
    checkpoint_seconds: float = option(120.0, "time between checkpoints", least=0)

    def __attrs_post_init__(self) -> None:
        if not all(0 <= each < 1 for each in self.betas):
            raise ValueError("each of 'betas' must be at least 0 and under 1")


@frozen
class Settings:
    augmenter: dict[str, Any]
    trigger: dict[str, Any]
    trainer: dict[str, Any]
    mark: MarkOptions = MarkOptions()
    training: TrainingOptions = TrainingOptions()
    paper: PaperOptions = PaperOptions()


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
        table = _with_preset(table, presets, preset)
    if config is not None:
        table = merge(table, read_toml(Path(config)))
    return build(Settings, override(table, settings or {}))


def _with_preset(table: Table, presets: Mapping[str, Table], name: str) -> Table:
    preset = dict(presets[name])
    parent = preset.pop("extends", None)
    return merge(_with_preset(table, presets, parent) if parent else table, preset)
