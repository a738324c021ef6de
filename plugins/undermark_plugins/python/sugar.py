"""SPTs that swap one of Python's spellings for another: empty containers and type checks."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator
from typing import Literal

from attrs import frozen

from undermark.code.rules import Match, Rule
from undermark.code.source import Edit, Source
from undermark.code.syntax import Place
from undermark_plugins.python.calls import are_positional, arguments_of, may_call
from undermark_plugins.python.scopes import is_fixed
from undermark_plugins.python.values import Values

_EMPTY = {
    "list": (b"[]", "list", re.compile(rb"\[ *\]"), re.compile(rb"list *\( *\)")),
    "dict": (b"{}", "dictionary", re.compile(rb"\{ *\}"), re.compile(rb"dict *\( *\)")),
}
_FINAL = (b"bool", b"range", b"slice", b"memoryview")
_CLASSES = (*_FINAL, *b"int float str bytes list dict set frozenset tuple".split())
_COMPARED = re.compile(rb"==\s*(?:%s)\b" % b"|".join(_CLASSES))
# isinstance believes __class__, and == on a class asks its metaclass.
_PRETENDING = re.compile(rb"def __class__|__class__ *=[^=]|.__class__[\"']|spec(?:_set)? *=")
_METACLASS = re.compile(rb"\(\s*type\s*\)\s*:|metaclass")
_TIGHTER_THAN_COMPARISON = frozenset(
    {"comparison_operator", "binary_operator", "unary_operator", "list_splat", "dictionary_splat"}
)


def is_primary(place: Place) -> bool:
    """Whether only a name, call or bracketed expression can stand here, as before `.x`."""
    parent = place.parent
    follows = parent.type in ("attribute", "subscript", "call") and parent.start == place.start
    return follows or parent.type == "await"


@frozen(kw_only=True)
class EmptyContainer(Rule):
    """`x = []` and `x = list()`, or the same for dict."""

    builtin: Literal["list", "dict"]

    def may_occur(self, source: Source) -> bool:
        return bool(_EMPTY[self.builtin][2].search(source.data)) or may_call(self.builtin, source)

    def matches(self, source: Source) -> Iterator[Match]:
        program, word = source.analysis(Values), self.builtin.encode()
        literal, node_type, plain, marked = _EMPTY[self.builtin]
        calls = (marked.match(source.data, at) for at in program.offsets(word))
        literals = plain.finditer(source.data)
        for found, kind, other in ((literals, node_type, word + b"()"), (calls, "call", literal)):
            for match in filter(None, found):
                start, end = match.span()
                place = program.find(start, end, (kind,))
                if not place or (place.start, place.end) != (start, end):
                    continue
                value = place.parent if place.parent.type == "expression_list" else place
                if value.parent.type == "assignment" and program.has_builtin(word, place):
                    yield Match(start, end, found is calls, [Edit(start, end, other)])


@frozen(kw_only=True)
class TypeCheck(Rule):
    """`isinstance(x, C)` and `type(x) == C`."""

    def may_occur(self, source: Source) -> bool:
        return may_call("isinstance", source) or _compares(source)

    def matches(self, source: Source) -> Iterator[Match]:
        program, data = source.analysis(Values), source.data
        for call, callee in program.calls(b"builtins.isinstance"):
            arguments = arguments_of(call)
            if (
                len(arguments) == 2
                and are_positional(arguments, data)
                and _agree(program, *arguments)
                and _can_write(program, b"type", call)
            ):
                yield Match(call.start, call.end, False, _to_comparison(call, callee, data))
        for call, callee in program.calls(b"builtins.type") if _compares(source) else ():
            test = call.parent
            if test.type != "comparison_operator" or not test.token("=="):
                continue
            sides, arguments = test.items(), arguments_of(call)
            if (
                len(sides) == 2
                and sides[0].node == call.node
                and len(arguments) == 1
                and are_positional(arguments, data)
                and not data[arguments[0].end : call.end - 1].strip()
                and re.fullmatch(rb"\s*==\s*", data[call.end : sides[1].start])
                and _agree(program, arguments[0], sides[1])
                and _can_write(program, b"isinstance", test)
            ):
                edits = _to_call(test, callee, call, sides[1], data)
                yield Match(edits[0].start, edits[-1].end, True, edits)


def _compares(source: Source) -> bool:
    return may_call("type", source) and _COMPARED.search(source.data) is not None


def _can_write(program: Values, builtin: bytes, place: Place) -> bool:
    starred = program.data[place.start] == ord("*")
    return not starred and not is_fixed(place) and program.has_builtin(builtin, place)


def _agree(program: Values, value: Place, cls: Place) -> bool:
    """Whether `value` is an instance of `cls` exactly when that is its type."""
    word = cls.text
    if word not in _CLASSES:
        return False
    if known := program.traits(value).intersection(map(bytes.decode, _CLASSES)):
        actual, tested = getattr(builtins, min(known)), getattr(builtins, word.decode())
        exact = issubclass(actual, tested) == (actual is tested)
    else:
        exact = word in _FINAL and not program.mentions(_PRETENDING) and not _has_metaclass(program)
    return exact and program.has_builtin(word, cls)


def _has_metaclass(program: Values) -> bool:
    return bool(program.offsets(b"__eq__")) and program.mentions(_METACLASS)


def _needs_brackets(place: Place) -> bool:
    return place.parent.type in _TIGHTER_THAN_COMPARISON or is_primary(place)


def _to_comparison(call: Place, callee: Place, data: bytes) -> list[Edit]:
    value, cls = arguments_of(call)
    if re.fullmatch(rb" *, *", data[value.end : cls.start]) and cls.end + 1 == call.end:
        bracketed = _needs_brackets(call) or data[call.end : call.end + 1].isalpha()
        edits = [Edit(value.end, cls.start, b") == ")]
        edits += [] if bracketed else [Edit(cls.end, call.end, b"")]
    else:  # line breaks and comments stay, and only brackets allow them
        bracketed = True
        commas = [node.byte_range for node in value.parent.node.children if node.type == ","]
        edits = [Edit(*span, text) for span, text in zip(commas, (b") ==", b""), strict=False)]
    return [Edit(callee.start, callee.end, b"(type" if bracketed else b"type"), *edits]


def _to_call(test: Place, callee: Place, call: Place, cls: Place, data: bytes) -> list[Edit]:
    start, end, outer = test.start, test.end, test.parent
    tight = outer.type == "parenthesized_expression" and outer.end - outer.start == end - start + 2
    # Without its brackets, `in(type(x) == bool)` would run into one word.
    if tight and _needs_brackets(outer) and not data[outer.start - 1 : outer.start].isalpha():
        start, end = outer.start, outer.end
    return [
        Edit(start, callee.end, b"isinstance"),
        Edit(call.end - 1, cls.start, b", "),
        Edit(cls.start, end, cls.text + b")"),
    ]
