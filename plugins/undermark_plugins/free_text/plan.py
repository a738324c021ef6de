"""The part of a plan that fixes the prompts and the reading of their replies."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from attrs import field, frozen
from attrs.validators import and_, deep_iterable, max_len, min_len

from undermark.code.suspects import Exchange, Query
from undermark.marks import Direction, Exam

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from undermark.marks import Reference
    from undermark_plugins.free_text.fitting import Fit

PROMPTS = 900
REPLY_TOKENS = 96
MOST_CHARACTERS = 4000
"""Of any one text in a plan. Each size has a limit, since an owner may be dishonest."""
_MOST_SAMPLES = 64
_LOOKS = (24, 48, 96, 160, 240, 400)
_FEWEST_TOKENS = 500


@frozen
class Sample:
    """Text that the unmarked model wrote."""

    prompt: str = field(validator=max_len(2 * MOST_CHARACTERS))
    text: str = field(validator=max_len(MOST_CHARACTERS))
    chat: bool
    """Whether the prompt was a chat message, or else text to continue."""


@frozen
class Calibration:
    """What decides how the keyed numbers map to changes of the weights."""

    seed: str = field(validator=max_len(64))
    samples: tuple[Sample, ...] = field(validator=[min_len(1), max_len(_MOST_SAMPLES)])


@frozen
class TextPlan:
    """Both marks of a claim store the same one, so they share queries and one pass over replies."""

    prompts: tuple[str, ...] = field(
        validator=deep_iterable(max_len(MOST_CHARACTERS), and_(min_len(1), max_len(PROMPTS)))
    )
    cue: str = field(validator=max_len(200))
    """What follows a prompt that is sent as plain text, so that a model goes on to answer it."""
    calibration: Calibration
    held_out: tuple[Sample, ...] = field(validator=max_len(_MOST_SAMPLES))
    """What the marks' KL is measured on."""

    def exam(
        self, part: Callable[[Fit, Reference], Mapping[str, float] | NDArray[Any]], *, chat: bool
    ) -> Exam:
        """The exam of the mark whose reading is that `part` of the fit to the replies."""

        def read(exchanges: Sequence[Exchange], reference: Reference | None) -> Direction:
            from undermark_plugins.free_text.fitting import fit

            assert reference, "the engine leaves this exam out when it has no reference"
            found = fit(reference, self.calibration, exchanges, self.cue if chat else None)
            short = f"the replies hold only {found.tokens} tokens in all"
            blind = short if found.tokens < _FEWEST_TOKENS else ""
            return Direction(part(found, reference), blind)

        queries = [Query(each if chat else each + self.cue, REPLY_TOKENS) for each in self.prompts]
        return Exam(queries, read, _LOOKS, needs_reference=True, any_text=True, sample=_LOOKS[0])
