"""JavaScript and its SPTs."""

from collections.abc import Iterable

from undermark.code.grammar import Grammar
from undermark.code.protocols import SPT, Language
from undermark.hookspecs import hookimpl

JAVASCRIPT = Grammar("javascript", (".js", ".mjs", ".cjs", ".jsx"), "//", "tree_sitter_javascript")


@hookimpl
def undermark_languages() -> Iterable[Language]:
    return [JAVASCRIPT]


@hookimpl
def undermark_spts() -> Iterable[SPT]:
    return []
