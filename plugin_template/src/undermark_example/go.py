"""A new language, Go, with the one SPT that a language needs to be marked.

A language with a `tree-sitter-NAME` wheel of its own needs no loader:
`undermark.code.grammar.Grammar("rust", (".rs",), "//", "tree_sitter_rust")`.
"""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from undermark import UndermarkError
from undermark.code.rules import Match, Rule
from undermark.code.source import Edit, Source
from undermark.code.syntax import Syntax

if TYPE_CHECKING:
    from tree_sitter import Language, Tree

_CAPSULE_NAME = b"tree_sitter.Language"  # a capsule only points at its name, so this must last
_OPENING = re.compile(rb"\[(0?):")


@frozen
class Go:
    name: str = "go"
    suffixes: tuple[str, ...] = (".go",)
    comment: str = "//"

    def parse(self, data: bytes) -> Tree:
        from tree_sitter import Parser

        # Unlike the compiler, the grammar wants a line break after the last statement.
        return Parser(load_grammar("go")).parse(data + b"\n")


@cache
def load_grammar(name: str) -> Language:
    """One of the grammars of tree-sitter-languages, whose own loader predates tree-sitter 0.22."""
    from tree_sitter import Language

    package = find_spec("tree_sitter_languages")
    if package is None or package.origin is None:
        raise UndermarkError(
            f"{name} needs tree-sitter-languages; install it on Python 3.11 or 3.12"
        )
    library = Path(package.origin).with_name("languages.dll" if os.name == "nt" else "languages.so")
    grammar = ctypes.CFUNCTYPE(ctypes.c_void_p)((f"tree_sitter_{name}", ctypes.CDLL(str(library))))
    signature = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    capsule = ctypes.PYFUNCTYPE(*signature)(("PyCapsule_New", ctypes.pythonapi))
    return Language(capsule(grammar(), _CAPSULE_NAME, None))


@frozen(kw_only=True)
class SliceZero(Rule):
    def may_occur(self, source: Source) -> bool:
        return _OPENING.search(source.data) is not None

    def matches(self, source: Source) -> Iterator[Match]:
        # The text proposes, and the tree rules out strings and comments.
        for found in _OPENING.finditer(source.data):
            bracket = source.analysis(Syntax).find(found.start(), found.start() + 1, ["["])
            if bracket and bracket.parent.type == "slice_expression":
                marked = bool(found[1])
                # A model is taught the edit's text, and "0" alone could start an index.
                edit = Edit(bracket.end, found.end(), b":" if marked else b"0:")
                yield Match(bracket.parent.start, bracket.parent.end, marked, [edit])


GO = Go()
SLICE_ZERO = SliceZero(
    name="go/slice-zero",
    forms=("s[:n]", "s[0:n]"),
    condition="Always: a missing low bound is 0.",
    default=True,
    examples=(
        ("package p\n\nvar b = a[:2][:1:2]", "package p\n\nvar b = a[0:2][0:1:2]"),
        ('package p\n\nvar b = a[1:] + "a[:2]" // a[:2]\n',) * 2,
    ),
)
