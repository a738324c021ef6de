"""Java's scopes: which declaration a variable's name means, and which class a type's name."""

from __future__ import annotations

import re
from functools import cached_property

from attrs import Factory, define

from undermark.code.source import Source
from undermark.code.syntax import Place, Syntax

BODIES = frozenset({"class_body", "enum_body", "interface_body", "annotation_type_body"})
_BLOCKS = BODIES | {"program", "block", "constructor_body", "switch_block", "lambda_expression"}
_HEADED = frozenset(
    {"method_declaration", "constructor_declaration", "record_declaration", "catch_clause"}
    | {"for_statement", "enhanced_for_statement", "try_with_resources_statement"}
)
_NAMED = frozenset(
    {"variable_declarator", "formal_parameter", "catch_formal_parameter", "resource"}
    | {"enhanced_for_statement", "enum_constant"}
)
_TYPES = frozenset(
    f"{kind}_declaration" for kind in ("class", "interface", "enum", "record", "annotation_type")
)
PACKAGES = {
    name: package
    for package, names in {
        "java.lang": "String StringBuilder StringBuffer System Integer Long Double Character",
        "java.util": "List ArrayList LinkedList Vector Stack Properties Arrays Collections Set "
        "HashSet TreeSet Map HashMap TreeMap Scanner",
        "java.util.regex": "Pattern Matcher",
        "java.io": "BufferedReader",
    }.items()
    for name in names.split()
}
_IMPORT = re.compile(rb"import\s")


@define
class Variable:
    """The declarations of one name, by the id of the node that bounds each."""

    declared: dict[int, list[Place]] = Factory(dict)
    patterns: dict[int, list[Place]] = Factory(dict)
    """Those such as `o instanceof String s`, whose scope follows the flow of control."""


class Scopes(Syntax):
    OPENERS = _BLOCKS | _HEADED
    NAMES = frozenset({"identifier", "type_identifier"})

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._variables: dict[bytes, Variable] = {}
        self._classes: dict[bytes, str | None] = {}
        self._methods: dict[bytes, dict[int, list[Place]]] = {}
        self._overridden: dict[bytes, bool] = {}

    def variable(self, word: bytes) -> Variable:
        if word not in self._variables:
            found = self._variables[word] = Variable()
            for place in self.words(word):
                owners = (owner for owner, _ in place.frames())
                if _is_pattern(place):
                    block = next((each for each in owners if each.type in _BLOCKS), self.root)
                    found.patterns.setdefault(block.node.id, []).append(place)
                elif _declares(place):
                    found.declared.setdefault(next(owners, self.root).node.id, []).append(place)
        return self._variables[word]

    def declarations(self, use: Place) -> list[list[Place]]:
        """Groups of declarations, one of which `use` means. Empty if it may mean another."""
        variable, groups = self.variable(use.text), []
        for owner, child in use.frames():
            if patterns := variable.patterns.get(owner.node.id):
                groups.append(patterns)
            declared = variable.declared.get(owner.node.id, [])
            if declared and _reaches(declared[0], use, owner, child.type):
                return [*groups, declared]
            if owner.type in BODIES and inherits(owner):
                return []  # an inherited field would hide whatever is outside
        return groups

    def own_field(self, name: Place) -> list[Place]:
        """The declaration that `this.name` means, if its class has one."""
        body = next((owner for owner, _ in name.frames() if owner.type in BODIES), None)
        if body is None:
            return []
        declared = self.variable(name.text).declared
        components = body.parent.node.id if body.parent.type == "record_declaration" else 0
        return declared.get(body.node.id) or declared.get(components, [])

    def class_named(self, text: bytes) -> str | None:
        """The full name of the library class that `text` certainly means."""
        if text not in self._classes:
            self._classes[text] = self._resolve(text)
        return self._classes[text]

    def _resolve(self, text: bytes) -> str | None:
        name = text.decode(errors="replace")
        first = text.partition(b".")[0]
        if any(_names_type(place) for place in self._near_declaration(first)):
            return None
        if "." in name:
            return name if name[0].islower() else None
        single, on_demand = self._imports
        if name in single:
            return single[name]
        package = PACKAGES.get(name)
        if package is None or name in self.claimed:
            return None
        visible = package == "java.lang" or package in on_demand or self.fragment
        return f"{package}.{name}" if visible else None

    def _near_declaration(self, word: bytes) -> list[Place]:
        """The occurrences that may declare a type. Most uses of `String` need no closer look."""
        found = []
        for at in self.offsets(word):
            before = self.data[max(at - 80, 0) : at].rstrip()
            plain = before.endswith((b"(", b"{", b"}", b";", b"=", b"public", b"final", b"new"))
            if plain and b"//" not in before.rpartition(b"\n")[2]:
                continue
            found.append(self.find(at, at + len(word), self.NAMES))
        return [place for place in found if place]

    @cached_property
    def _imports(self) -> tuple[dict[str, str], set[str]]:
        single, on_demand = {}, set()
        for match in _IMPORT.finditer(self.data):
            if keyword := self.find(match.start(), match.end() - 1, ("import",)):
                parts = keyword.parent.items()
                path = "".join(parts[0].text.decode(errors="replace").split()) if parts else ""
                if len(parts) > 1:
                    on_demand.add(path)
                else:
                    single[path.rpartition(".")[2]] = path
        return single, on_demand

    def methods(self, word: bytes) -> dict[int, list[Place]]:
        """The declarations of methods of this name, by the id of the class body."""
        if word not in self._methods:
            found = self._methods[word] = {}
            for place in self.words(word):
                if place.parent.type == "method_declaration" and place.fills("name"):
                    found.setdefault(place.parent.parent.node.id, []).append(place)
        return self._methods[word]

    def is_overridden(self, method: bytes) -> bool:
        """Whether a class here has a method of this name, and a supertype to override it in."""
        if method not in self._overridden:
            bodies = (names[0].parent.parent for names in self.methods(method).values())
            self._overridden[method] = any(
                body.type != "program" and inherits(body) for body in bodies
            )
        return self._overridden[method]


def inherits(body: Place) -> bool:
    """Whether a class may have members that its own body does not show."""
    owner = body.parent.parent if body.type == "enum_body_declarations" else body.parent
    if owner.type not in _TYPES:
        return True
    kinds = ("superclass", "super_interfaces", "extends_interfaces")
    return any(node.type in kinds for node in owner.node.children)


def _names_type(place: Place) -> bool:
    return place.parent.type == "type_parameter" or place.parent.type in _TYPES


def _is_pattern(place: Place) -> bool:
    if place.type != "identifier":
        return False
    if place.parent.type == "instanceof_expression":
        return place.fills("name")
    return place.parent.type in ("type_pattern", "record_pattern_component")


def _declares(place: Place) -> bool:
    kind = place.parent.type
    if kind == "lambda_expression":
        return place.fills("parameters")
    return kind == "inferred_parameters" or (kind in _NAMED and place.fills("name"))


def _reaches(name: Place, use: Place, owner: Place, via: str) -> bool:
    """Whether a declaration that `owner` bounds is in scope at `use`, inside its child `via`."""
    if owner.type in BODIES or owner.type == "program":
        return True
    if owner.type == "enhanced_for_statement":
        return use.start >= owner["body"].start
    return name.start <= use.start and via not in ("catch_clause", "finally_clause")
