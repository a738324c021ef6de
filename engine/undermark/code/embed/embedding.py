"""Marks a model: plan, draw the key, train, save, and verify what was saved."""

from __future__ import annotations

import gc
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

from attrs import frozen

from undermark import registry
from undermark.code.corpus import read_corpus
from undermark.code.embed.settings import MarkOptions, Settings, load_settings
from undermark.code.probes import Side, gather
from undermark.code.protocols import SPT
from undermark.code.rules import known_spts
from undermark.code.verify.judge import DEFAULT_ALPHA, Verification
from undermark.code.verify.record import Record
from undermark.code.verify.verification import verify
from undermark.errors import UndermarkError, unknown
from undermark.files import PathLike, require_new, require_writable, staged
from undermark.progress import log

if TYPE_CHECKING:
    from undermark.code.suspects import Suspect


@frozen
class Embedding:
    out: Path
    record: Path
    commitment: str
    """Publish this before the model."""
    spts: tuple[str, ...]
    steps: int
    seconds: float
    verifications: tuple[Verification, ...]
    """Of the saved model, one for each mark."""

    @property
    def verification(self) -> Verification:
        return self.verifications[0]


def embed(
    model: PathLike,
    corpus: Iterable[PathLike] | PathLike,
    out: PathLike,
    record: PathLike,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    field: str | None = None,
    language: str | None = None,
) -> Embedding:
    """Write a marked copy of `model` to the folder `out`, and its secret to the file `record`.

    `settings` has the dotted names of `--set`, as in `{"trainer.rank": 8}`.
    """
    started = time.monotonic()
    out, record = Path(out), Path(record)
    _check_outputs(out, record)
    options = load_settings(preset, config, settings)
    optimizer = registry.configure(registry.TRIGGERS, options.trigger, "trigger")
    trainer = registry.configure(registry.TRAINERS, options.trainer, "trainer")
    seen, unseen = _read(corpus, options, field, language)

    from undermark.code.embed.marking import (
        mark_model,  # torch is slow to import, so bad input fails first
    )

    marked = mark_model(str(model), seen, unseen, options, optimizer, trainer)
    secret, steps = marked.record, marked.steps
    # The record comes first and goes last, so no kill can leave a marked model without it.
    secret.save(record)
    try:
        with staged(out, overwrite=False) as folder:
            marked.model.save_pretrained(folder)
            marked.tokenizer.save_pretrained(folder)
            del marked
            gc.collect()
            verifications = _verify_saved(folder, secret)
    except BaseException:
        if not out.exists():
            record.unlink()
        raise
    seconds = time.monotonic() - started
    return Embedding(out, record, secret.commitment, (*seen.cuts,), steps, seconds, verifications)


def _check_outputs(out: Path, record: Path) -> None:
    if record.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(
        record.resolve()
    ):
        raise UndermarkError(f"the record is secret and {out} is for release; keep them apart")
    for path in (out, record):
        require_new(path)
        require_writable(path)


def _read(
    corpus: Iterable[PathLike] | PathLike,
    options: Settings,
    field: str | None,
    language: str | None,
) -> tuple[Side, Side]:
    augmenter = registry.configure(registry.AUGMENTERS, options.augmenter, "augmenter")
    spts = _chosen_spts(options.mark)
    language = language or (spts[0].language if spts else None)
    sources = read_corpus(corpus, field=field, language=language, seed=options.training.seed)
    first = next(sources)
    language = first.language.name
    spts = spts or [s for s in registry.SPTS.all().values() if s.default and s.language == language]
    if not spts:
        raise UndermarkError(f"{language} has no default SPT; choose some in mark.spts")
    if foreign := [spt.name for spt in spts if spt.language != language]:
        raise UndermarkError(f"{foreign[0]} cannot mark a {language} corpus; change mark.spts")
    log.info("finding sites of %s", ", ".join(spt.name for spt in spts))
    random = Random(options.training.seed)
    return gather(
        chain([first], sources), spts, augmenter if options.mark.augment else None, random
    )


def _chosen_spts(options: MarkOptions) -> Sequence[SPT]:
    if options.rules and not options.spts:
        raise UndermarkError("mark.rules only adds SPTs to choose from; name some in mark.spts")
    known = known_spts(options.rules)
    if missing := [name for name in options.spts if name not in known]:
        raise unknown("SPT", missing[0], known)
    return [known[name] for name in dict.fromkeys(options.spts)]


def _verify_saved(folder: Path, record: Record) -> tuple[Verification, ...]:
    from undermark.code.verify.local import LocalModel

    log.info("verifying the saved model")
    suspect: Suspect = LocalModel.load(str(folder))
    results = tuple(verify(suspect, record, mark=n + 1) for n in range(len(record.marks)))
    for result in results:
        # The ambient mark always takes, so it must not vouch for the triggered one.
        if (chance := 10**result.triggered_log10_p) > DEFAULT_ALPHA:
            raise UndermarkError(
                f"the mark did not take (p = {chance:.2g}), so nothing was saved; "
                "raise training.steps or training.learning_rate"
            )
    return results
