"""Adds sites to a corpus inside blocks that never run (section 4.1 of the paper)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from undermark.hookspecs import hookimpl
from undermark.options import option

if TYPE_CHECKING:
    from random import Random

    from undermark.code.protocols import SPT, Augmenter
    from undermark.code.source import Source

UNDERMARK_API = 1


@frozen
class DeadCode:
    """Wraps a site in a random block that never runs, and puts it before a random statement."""

    name: ClassVar[str] = "dead-code"

    attempts: int = option(6, "places to try in a source before giving it up", least=1)

    def augment(self, source: Source, spt: SPT, random: Random) -> Source | None:
        from undermark_plugins.dead_code.augmenter import augment

        return augment(source, spt, random, self.attempts)


@hookimpl
def undermark_augmenters() -> Iterable[type[Augmenter]]:
    return [DeadCode]
