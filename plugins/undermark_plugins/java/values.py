"""The static types of simple Java expressions."""

from __future__ import annotations

from typing import NamedTuple

from undermark.code.source import Source
from undermark.code.syntax import Place
from undermark_plugins.java.scopes import BODIES, Scopes, inherits

_MAX_NESTING = 60


class Type(NamedTuple):
    name: str
    """A class's full name, `[]` for an array, or `primitive`."""
    element: Type | None = None
    """An array's component, or the last type argument."""


STRING = Type("java.lang.String")
PRIMITIVE = Type("primitive")
_PATTERN = Type("java.util.regex.Pattern")
_STRINGS = Type("[]", STRING)
_PRIMITIVES = ("integral_type", "floating_point_type", "boolean_type")
LISTS = tuple(
    f"java.util.{name}" for name in ("List", "ArrayList", "LinkedList", "Vector", "Stack")
)
_CONTAINERS = (*LISTS, "java.util.Map", "java.util.HashMap", "java.util.TreeMap")
_RETURNS = {
    (f"java.{owner}", method.encode()): result
    for owner, methods, result in [
        ("lang.String", "trim strip substring toLowerCase toUpperCase concat repeat", STRING),
        ("lang.String", "replace replaceAll replaceFirst valueOf format formatted join", STRING),
        ("lang.String", "split", _STRINGS),
        ("lang.StringBuilder", "append insert reverse", Type("java.lang.StringBuilder")),
        ("lang.StringBuffer", "append insert reverse", Type("java.lang.StringBuffer")),
        ("lang.StringBuilder", "substring", STRING),
        ("lang.Integer", "toString toBinaryString toHexString", STRING),
        ("lang.System", "getProperty lineSeparator", STRING),
        ("lang.System", "getProperties", Type("java.util.Properties")),
        ("util.Properties", "getProperty", STRING),
        ("util.Scanner", "next nextLine", STRING),
        ("io.BufferedReader", "readLine", STRING),
        ("util.regex.Pattern", "compile", _PATTERN),
        ("util.regex.Pattern", "split", _STRINGS),
        ("util.regex.Matcher", "group", STRING),
    ]
    for method in methods.split()
}


class Values(Scopes):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._groups: dict[int, Type | None] = {}

    def type_of(self, place: Place) -> Type | None:
        """The type of an expression, or the class that it names, if certain."""
        return self.infer(self._type_of, place, None)

    def _type_of(self, place: Place) -> Type | None:
        match place.type:
            case "string_literal":
                return STRING
            case "character_literal" | "decimal_integer_literal":
                return PRIMITIVE
            case "identifier" | "field_access":
                return self._named(place)
            case "cast_expression" | "object_creation_expression":
                anonymous = any(node.type in BODIES for node in place.node.children)
                qualified = place.token(".") is not None
                return None if anonymous or qualified else self._written(place["type"])
            case "array_access":
                array = self.type_of(place["array"])
                return array.element if array and array.name == "[]" else None
            case "binary_expression" if place["operator"].type == "+":
                sides = (self.type_of(place[side]) for side in ("right", "left"))
                return STRING if STRING in sides else None
            case "ternary_expression":
                first = self.type_of(place["consequence"])
                return first if first == self.type_of(place["alternative"]) else None
            case "method_invocation":
                return self._result(place)
        return None

    def _named(self, place: Place) -> Type | None:
        if place.type == "field_access" and place["object"].type == "this":
            return self._agreed(self.own_field(place["field"]))
        variable = self.variable(place.text.partition(b".")[0])
        if not variable.declared and not variable.patterns:
            name = self.class_named(place.text)
            return Type(name) if name else None
        if place.type != "identifier":
            return None
        types = {self._agreed(group) for group in self.declarations(place)}
        return types.pop() if len(types) == 1 else None

    def _agreed(self, names: list[Place]) -> Type | None:
        """The type that all these declarations have."""
        if not names:
            return None
        key = names[0].node.id
        if key not in self._groups:
            self._groups[key] = None  # `var a = a` does not compile, but must not loop
            types = set(map(self._declared, names))
            self._groups[key] = types.pop() if len(types) == 1 else None
        return self._groups[key]

    def _declared(self, name: Place) -> Type | None:
        holder = name.parent
        declaration = holder.parent if holder.type == "variable_declarator" else holder
        if declaration.type == "spread_parameter":
            kinds = [each for each in declaration.items() if each.type != "modifiers"]
            return Type("[]", self._written(kinds[0]))
        if holder.type in ("type_pattern", "record_pattern_component"):
            return self._written(holder.items()[0])
        written = declaration["right" if holder.type == "instanceof_expression" else "type"]
        if written.type == "type_identifier" and written.text == b"var":
            value = self.type_of(holder["value"])
            if holder.type != "enhanced_for_statement":
                return value
            return value.element if value and value.name in ("[]", *LISTS) else None
        return _arrays(self._written(written), holder.get("dimensions"))

    def _written(self, written: Place, depth: int = 0) -> Type | None:
        if depth > _MAX_NESTING:
            return None
        match written.type:
            case "type_identifier" | "scoped_type_identifier":
                name = self.class_named(written.text)
                return Type(name) if name else None
            case "array_type":
                return _arrays(self._written(written["element"], depth + 1), written["dimensions"])
            case "generic_type":
                parts = written.items()
                raw, arguments = self._written(parts[0], depth + 1), parts[-1].items()
                element = self._written(arguments[-1], depth + 1) if arguments else None
                return raw and Type(raw.name, element)
        return PRIMITIVE if written.type in _PRIMITIVES else None

    def _result(self, call: Place) -> Type | None:
        method, receiver = call["name"].text, call.get("object")
        if method == b"toString" and not call["arguments"].items():
            return STRING
        if receiver is None or receiver.type == "this":
            return self._own_result(call, method)
        owner = self.type_of(receiver)
        if owner is None:
            return None
        if method == b"get" and owner.name in _CONTAINERS:
            return owner.element
        return _RETURNS.get((owner.name, method))

    def _own_result(self, call: Place, method: bytes) -> Type | None:
        body = next((owner for owner, _ in call.frames() if owner.type in BODIES), None)
        # An enum or record has methods of its own, and every class has Object's.
        if body is None or body.parent.type != "class_declaration" or method in _OF_OBJECT:
            return None
        return None if inherits(body) else self._agreed(self.methods(method).get(body.node.id, []))


_OF_OBJECT = (b"equals", b"hashCode", b"getClass", b"clone")


def _arrays(element: Type | None, dimensions: Place | None) -> Type | None:
    for _ in range(min(dimensions.text.count(b"["), 255) if dimensions else 0):
        element = Type("[]", element)
    return element
