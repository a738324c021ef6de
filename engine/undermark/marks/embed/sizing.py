"""Sets the size of each mark that is added as noise, so that all marks keep to `mark.kl`.

KL grows with the square of a noise's size, and the KLs of independent changes add. So each noise is
measured alone and given its share of what the other marks leave. Then all are measured together.
"""

import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from attrs import frozen

from undermark.code.embed import mixed_precision
from undermark.errors import UndermarkError
from undermark.marks.continuations import Continuation
from undermark.marks.embed.divergence import Baseline
from undermark.marks.embed.job import Job
from undermark.marks.protocols import Noise, Trained
from undermark.models import Addition, context_length, updated
from undermark.progress import log

_AIM = 0.9
"""The part of the limit that is used. The rest allows for text that was not measured."""
_LEAST_ROOM = 0.25
"""The part of the limit that the noises get even if other marks have used more than the rest."""
_FIRST_SIZE = 0.25
_TRIES = 8
_ROUGHLY, _NEARLY, _AT_FIRST = (0.25, 4.0), (0.8, 1.3), (0.92, 1.3)
"""Once the measured KL is so many times the wanted one, the last step is not measured."""
_CODE_ROWS = 12
_CODE_TOKENS = 128

Texts = Mapping[str, Sequence[Continuation]]


@frozen
class Sizes:
    sizes: dict[str, float]
    """By kind of mark, what its deltas are multiplied by."""
    scales: dict[str, float]
    """By kind of mark, its size over the root of the KL that it costs. `copy` goes by these."""
    kl: dict[str, float]
    """What all marks together cost, by kind of text."""


def choose_sizes(job: Job, trained: Trained | None, noises: Mapping[str, Noise]) -> Sizes:
    if not noises:
        return Sizes({}, {}, {})
    log.info("measuring what the marks cost")
    texts = {kind: rows for noise in noises.values() for kind, rows in noise.texts.items() if rows}
    texts["code"] = _code(job)
    limit, scale = job.settings.mark.kl, _Scale(job, noises, texts)
    scales = {kind: scale.size_over_root_kl(kind, limit) for kind in noises}
    sizes = {kind: noise.size for kind, noise in noises.items() if noise.size is not None}
    with mixed_precision(job.settings.training):
        spent = _cost_of_training(trained, texts)
    if sizes:
        spent = {text: spent[text] + kl for text, kl in scale.kl(sizes).items()}
    if free := {kind: noise.share for kind, noise in noises.items() if kind not in sizes}:
        room = {text: max(_AIM * limit - kl, _LEAST_ROOM * limit) for text, kl in spent.items()}
        each = min(room.values()) / sum(free.values())
        guess = {kind: scales[kind] * math.sqrt(each * share) for kind, share in free.items()}
        factor, cost = scale.fitted(guess, room)
        sizes |= {kind: size * factor for kind, size in guess.items()}
        spent = {text: spent[text] + kl for text, kl in cost.items()}
    if (worst := max(spent.values())) > limit:
        cause = "mark.ambient" if len(free) < len(noises) else "the trained mark's cost"
        log.warning("the marks cost KL %.3g, over mark.kl = %g; lower %s", worst, limit, cause)
    return Sizes(sizes, scales, spent)


class _Scale:
    """Weighs noises on the unmarked model, with their rounding to its type."""

    def __init__(self, job: Job, noises: Mapping[str, Noise], texts: Texts) -> None:
        self._model, self._noises = job.reference.model, noises
        self._baseline = Baseline(self._model, texts)
        self._rounding = self._baseline.rounding(self._model)

    def kl(self, sizes: Mapping[str, float], *, rough: bool = False) -> dict[str, float]:
        parts = [(size, self._noises[kind].deltas) for kind, size in sizes.items()]
        updates = {
            name: Addition([(size, deltas[name]) for size, deltas in parts if name in deltas])
            for name in {name for _, deltas in parts for name in deltas}
        }
        with updated(self._model, updates):
            found = self._baseline.kl(self._model, rough=rough)
        if any(map(math.isnan, found.values())):
            raise UndermarkError("the model gives logits that are not finite; check its weights")
        # Rounding is itself only estimated, so it may not explain away the whole change.
        return {text: max(kl - self._rounding[text], kl / 2) for text, kl in found.items()}

    def size_over_root_kl(self, kind: str, near: float) -> float:
        """One noise's scale, measured where it costs within a few times `near`."""
        room = dict.fromkeys(self._rounding, near)
        size, cost = self.fitted({kind: _FIRST_SIZE}, room, rough=True)
        return _FIRST_SIZE * size / math.sqrt(max(cost.values()))

    def fitted(
        self, sizes: Mapping[str, float], room: Mapping[str, float], *, rough: bool = False
    ) -> tuple[float, dict[str, float]]:
        """The factor by which these sizes just fit the room, and what they then cost."""
        factor, power, before = 1.0, 2.0, None
        for _ in range(_TRIES):
            cost = self.kl({kind: size * factor for kind, size in sizes.items()}, rough=rough)
            excess = max(*(kl / room[text] for text, kl in cost.items()), 1e-30)
            if before:  # In some models KL grows faster than the square, so the power is measured.
                power = math.log(excess / before[1]) / math.log(factor / before[0])
                power = min(max(power, 2), 8)
            # A step up could pass the limit while the power is only a guess, so it must be shorter.
            least, most = _ROUGHLY if rough else _NEARLY if before else _AT_FIRST
            before = factor, excess
            factor *= min(max(excess ** (-1 / power), 0.1), 10)
            if least < excess < most:
                return factor, {text: kl / excess for text, kl in cost.items()}
        raise UndermarkError(
            f"no size of the {' and '.join(sizes)} mark costs a KL near {min(room.values()):g}; "
            "change mark.kl"
        )


def _cost_of_training(trained: Trained | None, texts: Texts) -> dict[str, float]:
    if not trained:
        return dict.fromkeys(texts, 0.0)
    learner = trained.learner
    model = learner.model
    with learner.unmarked():
        baseline = Baseline(model, texts)
        rounding = baseline.rounding(model)
    return {text: max(kl - rounding[text], 0) for text, kl in baseline.kl(model).items()}


def _code(job: Job) -> list[Continuation]:
    """Real code that is in no owner's corpus: the middles of some of undermark's own files."""
    paths = sorted(Path(str(files("undermark"))).rglob("*.py"))
    sources = [text for path in paths if len(text := path.read_text("utf-8")) > 4000]
    tokens, rows = min(_CODE_TOKENS, context_length(job.reference.model)), []
    for source in sources[:: max(1, len(sources) // _CODE_ROWS)][:_CODE_ROWS]:
        excerpt = source[source.rfind("\n", 0, len(source) // 2) + 1 :][: 8 * tokens]
        ids = job.tokenizer(excerpt, verbose=False)["input_ids"][:tokens]
        rows.append(Continuation(ids[:1], ids[1:]))
    return rows
