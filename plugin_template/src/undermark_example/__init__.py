"""The entry module: one hook for each kind of component that this plugin adds.

Most undermark commands import it, so torch and grammars are imported only where they are used.
"""

from collections.abc import Iterable

from undermark.code.attacks import ModelAttack
from undermark.code.protocols import SPT, Language
from undermark.hookspecs import hookimpl

UNDERMARK_API = 1


@hookimpl
def undermark_spts() -> Iterable[SPT]:
    from .go import SLICE_ZERO
    from .spt import RETURN_NONE

    yield RETURN_NONE
    yield SLICE_ZERO


@hookimpl
def undermark_attacks() -> Iterable[type[ModelAttack]]:
    from .attack import LowRank

    yield LowRank


@hookimpl
def undermark_languages() -> Iterable[Language]:
    from .go import GO

    yield GO
