"""A language whose parser is a tree-sitter grammar wheel."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    from tree_sitter import Language, Tree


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


@cache
def _load(module: str) -> Language:
    from tree_sitter import Language

    return Language(import_module(module).language())
