"""Where each language lets a dead block stand, and which names it may use there."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Container, Iterator
from random import Random
from typing import TYPE_CHECKING

from attrs import frozen

from undermark.code.source import Source

if TYPE_CHECKING:
    from tree_sitter import Node

_LINE = re.compile(rb"^[ \t]*(?=[A-Za-z_])", re.MULTILINE)
# Python refuses more than 20 nested loops and handlers, and each takes two levels of the tree.
_MAX_DEPTH = 34
_PYTHON_READERS = frozenset(
    {"call", "attribute", "argument_list", "keyword_argument", "subscript", "decorator"}
    | {"comparison_operator", "binary_operator"}
)


@frozen
class Place:
    """The start of a line on which a statement starts.

    A block goes before a statement, never after one: there it is reachable, as Java demands, and
    cannot capture an `else`. In JavaScript its keyword ends the line above as the statement did.
    """

    offset: int
    indent: str
    region: Node
    """The code whose names a block here could capture, or be captured by."""
    parameters: tuple[str, ...]


@frozen
class Dialect:
    blocks: frozenset[str]
    """Nodes whose children are statements. Class bodies and switches are not among them."""
    may_precede: Callable[[Node], bool]
    binds: Callable[[Node], bool] | None
    """Whether an identifier may bind its name. None if a block's names cannot matter outside it."""
    forbidden: frozenset[str]
    """Nodes that act on the code around a block even if it never runs."""
    function: str
    """A function around `%s`."""
    indent: str
    camel_case: bool
    typed: bool = False


def _ancestors(node: Node) -> Iterator[Node]:
    while (parent := node.parent) is not None:
        yield parent
        node = parent


def walk(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _python_scopes(node: Node) -> list[Node]:
    kinds = ("function_definition", "class_definition")
    return [each for each in _ancestors(node) if each.type in kinds]


def _python_may_precede(statement: Node) -> bool:
    scopes = _python_scopes(statement)
    if statement.type == "case_clause" or (scopes and scopes[0].type == "class_definition"):
        return False
    if statement.type == "expression_statement" and "string" in statement.children[0].type:
        return False  # a docstring with a prefix, such as r"""
    siblings = statement.parent.children if statement.parent and not scopes else []
    return not any(
        each.type == "future_import_statement" and each.start_byte >= statement.start_byte
        for each in siblings
    )


def _python_binds(name: Node) -> bool:
    return name.parent is None or name.parent.type not in _PYTHON_READERS


def _java_binds(name: Node) -> bool:
    parent = name.parent
    if parent is None or parent.type in ("type_parameter", "inferred_parameters", "type_pattern"):
        return True
    if parent.type == "lambda_expression":
        return parent.child_by_field_name("parameters") == name
    if (
        parent.type == "scoped_identifier"
        and (parent.parent or parent).type != "import_declaration"
    ):
        return False
    return parent.type != "method_invocation" and parent.child_by_field_name("name") == name


DIALECTS = {
    "python": Dialect(
        blocks=frozenset({"block", "module"}),
        may_precede=_python_may_precede,
        binds=_python_binds,
        forbidden=frozenset(
            {"yield", "await", "async", "return", "break", "continue", "global", "nonlocal"}
            | {"wildcard_import", "future_import_statement"}
        ),
        function="def f():\n\t%s\n",
        indent="    ",
        camel_case=False,
    ),
    "java": Dialect(
        blocks=frozenset({"block", "constructor_body"}),
        may_precede=lambda statement: statement.type != "explicit_constructor_invocation",
        binds=_java_binds,
        forbidden=frozenset(
            {"return", "throw", "break", "continue", "yield", "import", "this", "super"}
            | {"class_body"}  # it would renumber the file's anonymous classes
        ),
        function="class C {\nvoid f() {\n\t%s\n}\n}\n",
        indent="    ",
        camel_case=True,
        typed=True,
    ),
    "javascript": Dialect(
        blocks=frozenset({"statement_block", "program"}),
        may_precede=lambda statement: True,  # a directive starts with a quote, so it is no place
        binds=None,
        forbidden=frozenset(
            {"var", "function_declaration", "import_statement", "export_statement"}
            | {"yield", "await", "return", "break", "continue", "super"}
        ),
        function="function f() {\n\t%s\n}\n",
        indent="  ",
        camel_case=True,
    ),
}


def places(source: Source, dialect: Dialect, random: Random) -> Iterator[Place]:
    """Every place in a random order, except that those at the top level come last."""
    root, data = source.tree.root_node, source.data
    lines = [found.span() for found in _LINE.finditer(data)]
    random.shuffle(lines)
    for start, end in sorted(lines, key=lambda line: line[0] == line[1]):
        if data.endswith((b"\\\n", b"\\\r\n"), 0, start):
            continue
        statement = _statement_at(root, end, dialect)
        if statement is not None and dialect.may_precede(statement):
            functions = [each for each in _python_scopes(statement) if "function" in each.type]
            region = functions[-1] if functions else root
            parameters = _parameters(functions[0]) if functions else ()
            yield Place(start, data[start:end].decode(), region, parameters)


def _statement_at(root: Node, offset: int, dialect: Dialect) -> Node | None:
    node = root.descendant_for_byte_range(offset, offset + 1)
    while node is not None and node.start_byte == offset and node.parent is not None:
        if node.parent.type in dialect.blocks:
            return node if len(list(_ancestors(node))) <= _MAX_DEPTH else None
        node = node.parent
    return None


def _parameters(function: Node) -> tuple[str, ...]:
    """A Python function's plain parameters. Reading any other local could make a closure."""
    listed = function.child_by_field_name("parameters")
    names = (
        [each.children[0] if each.children else each for each in listed.children] if listed else []
    )
    return tuple(text(each) for each in names if each.type == "identifier")


def keeps_scope(
    block: Node, own: Container[str], source: Source, place: Place, dialect: Dialect
) -> bool:
    """Whether a block neither captures a name of the code around it nor has one captured.

    `own` are names known to be safe: the block's fresh ones, and the function's parameters.
    """
    nodes = list(walk(block))
    if block.has_error or any(node.type in dialect.forbidden for node in nodes):
        return False
    if dialect.binds is None:
        return True
    written = text(place.region)
    folded = unicodedata.normalize("NFKC", written)  # as Python reads names
    for node in nodes:
        member = node.prev_sibling is not None and node.prev_sibling.type == "."
        if node.type.endswith("identifier") and not (node.children or member or text(node) in own):
            if folded.count(text(node)) != written.count(text(node)):
                return False
            others = _mentions(text(node), source, place.region)
            if any(dialect.binds(node) or dialect.binds(other) for other in others):
                return False
    return True


def _mentions(name: str, source: Source, region: Node) -> Iterator[Node]:
    pattern = re.compile(re.escape(name.encode()) + rb"\b")
    for found in pattern.finditer(source.data, *region.byte_range):
        node = region.descendant_for_byte_range(*found.span())
        if (
            node is not None
            and node.type.endswith("identifier")
            and node.byte_range == found.span()
        ):
            yield node
