"""What text schemes and attacks on them provide."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol, Self, TypeAlias, runtime_checkable

from attrs import frozen

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from torch import Tensor

    Ids: TypeAlias = NDArray[np.int64]
    Words: TypeAlias = NDArray[np.uint64]
    Flags: TypeAlias = NDArray[np.bool_]
    Floats: TypeAlias = NDArray[np.float64]
    # A logits processor: the ids so far and the next token's logits give new logits.
    Steer: TypeAlias = Callable[[Tensor, Tensor], Tensor]
else:  # so that listing the plugins imports neither NumPy nor torch
    Ids = Words = Flags = Floats = Steer = object


class TextScheme(Protocol):
    """Chooses the seed of each token's green list.

    The engine colours each (seed, token) pair with a key that the scheme never sees, and counts
    each pair once. So p-values hold whatever `seeds` returns.
    """

    name: ClassVar[str]

    @property
    def gamma(self) -> float:
        """The share of tokens that are green."""

    @property
    def delta(self) -> float:
        """What generation adds to a green token's logit."""

    @property
    def keys(self) -> int:
        """How many sets of green lists there are. Each response draws one at random."""

    @property
    def candidates(self) -> int:
        """How many of the likeliest tokens generation may favour, or 0 for all."""

    @property
    def context(self) -> int:
        """How many earlier tokens a seed can depend on."""

    def seeds(self, window: Sequence[Words]) -> Words:
        """The seed at each place, from `context` + 1 arrays that broadcast together.

        They hold the earlier tokens, oldest first, and last the token to be coloured. Each token
        comes as its code: a secret random 64-bit number. Do not change the arrays.
        """


@runtime_checkable
class ForeignScheme(Protocol):
    """A `TextScheme` with another library's green lists. Its windows hold ids, not codes.

    Its seeds have 32 bits and it has one key. It answers for its own p-values: distinct pairs
    must be green independently.
    """

    def for_vocabulary(self, size: int) -> Self:
        """The scheme as a new key stores it, for a model with `size` logits."""

    def green(self, seeds: Words, tokens: Words) -> Flags:
        """Whether each token is in its seed's green list. Both arrays are flat."""


@runtime_checkable
class LayeredScheme(Protocol):
    """A `TextScheme` with a second mark, under an independent secret, that outlasts editing.

    That mark may be easy to forge, so on its own it only ever makes a verdict inconclusive.
    """

    @property
    def trace(self) -> TextScheme:
        """The second mark. It has one key, and is tried on the first one's candidates."""

    @property
    def sharpen(self) -> float:
        """What generation multiplies logits by, since two marks favour unlikelier tokens."""


@frozen
class Loot:
    """All that an attacker gets. Texts come as the ids that the public tokenizer gives them."""

    marked: Sequence[Ids]
    unmarked: Sequence[Ids]
    vocabulary: int
    scheme: TextScheme | None = None
    """The scheme and its options, where they are public."""
    detector: Callable[[Sequence[Ids]], Floats] | None = None
    """The z-score of each text, where the attacker can query the detector."""
    verdicts: Callable[[Sequence[Ids]], Flags] | None = None
    """Whether each text passes that detector, for an attack that is told no more."""


class Forger(Protocol):
    """What an attacker has learned. Each call gives a fresh processor, for one batch."""

    def spoofer(self, seed: int) -> Steer:
        """Steers a model towards tokens that are thought to be green."""

    def scrubber(self) -> Steer:
        """Steers a model away from them."""


@runtime_checkable
class TextAttack(Protocol):
    """Learns a text mark without its key. It arrives through the `undermark_attacks` hook."""

    name: ClassVar[str]

    def steal(self, loot: Loot) -> Forger: ...
