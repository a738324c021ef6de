"""Adds sites to a corpus inside blocks that never run (section 4.1 of the paper)."""

from collections.abc import Iterable

from undermark.code.protocols import Augmenter
from undermark.hookspecs import hookimpl

UNDERMARK_API = 1


@hookimpl
def undermark_augmenters() -> Iterable[type[Augmenter]]:
    from undermark_plugins.dead_code.augmenter import DeadCode

    return [DeadCode]
