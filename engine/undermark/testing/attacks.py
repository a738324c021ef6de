"""Checks for the three kinds of attack."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from attrs import frozen

from undermark.code.attacks import Measured, ModelAttack, SuspectAttack
from undermark.code.suspects import Query, Reply
from undermark.errors import UndermarkError
from undermark.files import PathLike
from undermark.registry import ATTACKS
from undermark.testing.components import configured, report
from undermark.testing.text import text_attack_faults
from undermark.testing.tiny import CORPUS, behaviour, model_name
from undermark.text.protocols import TextAttack

if TYPE_CHECKING:
    from undermark.code.thief import Thief

_FAILING = Query("x = 1\n# a failing query\ny = [", 3)
_QUERIES = [_FAILING, Query("# say hello\nprint(x,", 4), Query("for i in range(", 4)]


def check_attack(attack: object, model: PathLike | None = None) -> None:
    """Check an attack on weights, on prompts and replies, or on a text mark.

    One that trains is best passed as an instance, with options that keep it short.
    """
    checked = configured(ATTACKS, attack)
    if isinstance(checked, TextAttack):
        report(checked.name, text_attack_faults(checked))
    elif isinstance(checked, ModelAttack | SuspectAttack):
        report(checked.name, _thief_faults(checked, model_name(model)))
    else:
        report(checked.name, ["it needs `steal`, or `needs` and either `alter` or `wrap`"])


def _thief_faults(attack: ModelAttack | SuspectAttack, name: str) -> Iterator[str]:
    from undermark.code.thief import Thief

    needs = attack.needs
    if not isinstance(needs, tuple) or not {*needs} <= {"base", "corpus"}:
        yield f'needs must be a tuple that may hold "base" and "corpus", not {needs!r}'
        return
    thief = Thief(
        name, base=name if "base" in needs else None, corpus=CORPUS if "corpus" in needs else None
    )
    try:
        if isinstance(attack, ModelAttack):
            yield from _model_faults(attack, name, thief)
        else:
            yield from _suspect_faults(attack, thief)
        figures = attack.figures(thief) if isinstance(attack, Measured) else {}
    except UndermarkError as error:
        yield f"given only what its needs lists, {needs}, it fails: {error}"
        return
    if not all(isinstance(each, int | float) and math.isfinite(each) for each in figures.values()):
        yield f"its figures must be finite numbers, not {figures}"


def _model_faults(attack: ModelAttack, name: str, thief: Thief) -> Iterator[str]:
    import torch

    from undermark.code.audit.chains import alter
    from undermark.models import load_model, weights_digest

    stolen, random = load_model(name, "auto"), torch.Generator().manual_seed(0)
    for weights in (each.data for each in stolen.parameters()):  # as if it had been marked
        weights += 0.01 * torch.randn(weights.shape, generator=random).to(weights)
    digest, shape = weights_digest(stolen), behaviour(stolen).shape
    base = weights_digest(thief.base) if "base" in attack.needs else None
    altered = alter(stolen, attack, thief)
    if not hasattr(altered, "save_pretrained"):
        yield f"alter must return the model, not {altered!r:.40}"
        return
    if base and (weights_digest(thief.base) != base or altered is thief.base):
        yield "it changes or returns thief.base, which all attacks share; copy it first"
    if weights_digest(altered) == digest:
        yield "it leaves the model as it was"
    after = behaviour(altered)
    if after.shape != shape or not after.isfinite().all():
        yield "its model must give a finite logit for each of the original tokens"
        return
    with TemporaryDirectory(prefix="undermark-") as folder:
        altered.save_pretrained(folder)
        if not behaviour(load_model(folder, "auto")).allclose(after, atol=1e-3):
            yield "its model behaves differently once saved; put the change in the weights"


@frozen
class _Scripted:
    chat: bool
    metered: bool
    name: str = "a suspect"

    def complete(self, queries: Sequence[Query]) -> list[Reply]:
        # An attack may edit prompts, so the failing query is known by its length limit.
        failure, answer = Reply("", error="refused"), Reply(" flush=False)", ((" flush", -0.1),))
        return [failure if each.max_tokens == _FAILING.max_tokens else answer for each in queries]


def _suspect_faults(attack: SuspectAttack, thief: Thief) -> Iterator[str]:
    for behind in (_Scripted(chat=False, metered=True), _Scripted(chat=True, metered=False)):
        suspect = attack.wrap(behind, thief)
        if (suspect.chat, suspect.metered) != (behind.chat, behind.metered):
            yield "its suspect must keep `chat` and `metered`; see undermark.code.attacks.Proxy"
        replies = suspect.complete(_QUERIES)
        if len(replies) != len(_QUERIES) or not all(isinstance(each, Reply) for each in replies):
            yield "its suspect must give one Reply for each query"
        elif not replies[0].error or any(each.error for each in replies[1:]):
            yield "a failed query must keep its error, and its place, or it would count as a miss"
        elif not all(isinstance(each.text, str) and each.text for each in replies[1:]):
            yield "an answer must keep some text, or it would count as a failure"
