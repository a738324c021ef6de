"""A language whose parser is a tree-sitter grammar wheel."""

from __future__ import annotations

import re
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    from tree_sitter import Language, Tree

    from undermark.code.source import Source

_LONE_RETURN = re.compile(rb"\r(?![\r\n])")


@frozen
class Grammar:
    name: str
    suffixes: tuple[str, ...]
    comment: str
    module: str
    """The grammar's package, which is imported only when something is parsed."""

    def parse(self, data: bytes) -> Tree:
        from tree_sitter import Parser

        return Parser(_load(self.module)).parse(data)

    def flaw(self, source: Source) -> tuple[int, str] | None:
        # Compilers end a comment there, and the grammars do not, so they would miss code.
        if match := _LONE_RETURN.search(source.data):
            return match.start(), "a line ends in a bare CR; save the file with LF or CRLF"
        return None


@cache
def _load(module: str) -> Language:
    from tree_sitter import Language

    return Language(import_module(module).language())
