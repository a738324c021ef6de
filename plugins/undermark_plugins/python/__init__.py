"""Python and its SPTs."""

from collections.abc import Iterable

from undermark.code.grammar import Grammar
from undermark.code.protocols import SPT, Language
from undermark.hookspecs import hookimpl

PYTHON = Grammar("python", (".py",), "#", "tree_sitter_python")


@hookimpl
def undermark_languages() -> Iterable[Language]:
    return [PYTHON]


@hookimpl
def undermark_spts() -> Iterable[SPT]:
    from undermark_plugins.python.first import SPTS

    return SPTS
