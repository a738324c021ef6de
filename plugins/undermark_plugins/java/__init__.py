"""Java and its SPTs."""

from collections.abc import Iterable

from undermark.code.grammar import Grammar
from undermark.code.protocols import SPT, Language
from undermark.hookspecs import hookimpl

JAVA = Grammar("java", (".java",), "//", "tree_sitter_java")


@hookimpl
def undermark_languages() -> Iterable[Language]:
    return [JAVA]


@hookimpl
def undermark_spts() -> Iterable[SPT]:
    return []
