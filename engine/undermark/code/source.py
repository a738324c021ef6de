"""Source code as bytes and a syntax tree, and the edits that SPTs make to it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    from tree_sitter import Tree

    from undermark.code.protocols import Language


@frozen(eq=False)
class Source:
    data: bytes
    language: Language
    origin: str = "<string>"
    """The file that it came from. Functions cut from one file share it."""
    fragment: bool = False
    """Whether it was cut out of a file, and so may lack its imports."""

    @cached_property
    def tree(self) -> Tree:
        return self.language.parse(self.data)


@frozen
class Site:
    """Bytes `start` to `end` of a source, which hold one form of an SPT."""

    start: int
    end: int
    marked: bool


@frozen(order=True)
class Edit:
    """Replace bytes `start` to `end` with `text`."""

    start: int
    end: int
    text: bytes
