"""Each scheme is a rule for the seed. NumPy is imported only when a rule runs."""

from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

from attrs import frozen

from undermark import text
from undermark.options import option
from undermark.text.protocols import Words

MAX_CONTEXT = 64


def _delta(default: float) -> float:
    return option(default, "added to the logit of a green token", above=0, most=100)


def _keys(default: int) -> int:
    return option(default, "sets of green lists; each response draws one", least=1, most=2**14)


def _tokens(default: int, help: str) -> int:
    return option(default, help, least=1, most=MAX_CONTEXT)


@frozen
class _Options:
    gamma: float = option(0.25, "the share of tokens that are green", least=0.001, most=0.999)
    delta: float = _delta(4.0)
    candidates: int = option(40, "how many of the likeliest tokens to try; 0 for all", least=0)
    keys: int = _keys(1)


@frozen
class Ordered(_Options):
    """An ordered hash of several tokens, under one of many keys. It resists spoofing."""

    name: ClassVar[str] = "kgw-ordered"
    delta: float = _delta(3.0)
    keys: int = _keys(2048)
    width: int = _tokens(4, "how many earlier tokens are hashed")

    @property
    def context(self) -> int:
        return self.width

    def seeds(self, window: Sequence[Words]) -> Words:
        return text.fold(window[:-1])


@frozen
class LeftHash(_Options):
    """The previous token is the seed."""

    name: ClassVar[str] = "kgw-lefthash"
    context: ClassVar[int] = 1

    def seeds(self, window: Sequence[Words]) -> Words:
        return window[0]


@frozen
class SelfHash(_Options):
    """The seed is the least code among the last few tokens and the candidate itself."""

    name: ClassVar[str] = "kgw-selfhash"
    width: int = _tokens(3, "how many earlier tokens are compared")

    @property
    def context(self) -> int:
        return self.width

    def seeds(self, window: Sequence[Words]) -> Words:
        import numpy as np

        return reduce(np.minimum, window)


@frozen
class Layered(Ordered):
    """The ordered hash, and a self-hash trace that tells of the mark after heavy editing."""

    name: ClassVar[str] = "kgw-layered"
    delta: float = _delta(4.0)
    trace_delta: float = option(4.0, "delta for the trace", above=0, most=100)
    trace_width: int = _tokens(3, "how many earlier tokens the trace compares")
    sharpen: float = option(1.35, "multiplies the logits before marking", least=1, most=10)

    @property
    def trace(self) -> SelfHash:
        return SelfHash(self.gamma, self.trace_delta, self.candidates, width=self.trace_width)


@frozen
class MultiKey(SelfHash):
    """Self-hash under one of a few keys. Text that carries several at once is a forgery."""

    name: ClassVar[str] = "kgw-multikey"
    keys: int = _keys(4)


@frozen
class VariableWidth(_Options):
    """Self-hash over a keyed number of earlier tokens (Tripakis 2024)."""

    name: ClassVar[str] = "kgw-varwidth"
    min_width: int = _tokens(1, "the fewest earlier tokens")
    max_width: int = _tokens(5, "the most earlier tokens")

    def __attrs_post_init__(self) -> None:
        if self.min_width > self.max_width:
            raise ValueError("min_width must not be above max_width")

    @property
    def context(self) -> int:
        return self.max_width

    def seeds(self, window: Sequence[Words]) -> Words:
        import numpy as np

        # The paper draws the width from the whole sequence, which a detector without the prompt
        # cannot repeat. The last `max_width` tokens are enough.
        drawn = text.mix(text.fold(window[:-1]))
        width = self.min_width + drawn % np.uint64(self.max_width - self.min_width + 1)
        least = window[-2]
        for back in range(2, self.max_width + 1):
            least = np.where(width >= back, np.minimum(least, window[-1 - back]), least)
        return np.minimum(least, window[-1])


@frozen
class Window(_Options):
    """The seed is a keyed choice of one run of tokens from a wide window."""

    name: ClassVar[str] = "kgw-window"
    width: int = _tokens(2, "how many tokens in a row are chosen")
    window: int = _tokens(12, "how many earlier tokens they are chosen from")

    def __attrs_post_init__(self) -> None:
        if self.width > self.window:
            raise ValueError("width must not be above window")

    @property
    def context(self) -> int:
        return self.window

    def seeds(self, window: Sequence[Words]) -> Words:
        import numpy as np

        # Choosing the least hash, not a position, keeps the seed when other tokens are edited.
        starts = range(self.window - self.width + 1)
        return reduce(np.minimum, (text.fold(window[at : at + self.width]) for at in starts))
