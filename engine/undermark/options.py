"""Declares a component's options, so that they are documented and checked in one place."""

from typing import Any, TypedDict, TypeVar

import attrs

T = TypeVar("T")


def option(
    default: T,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    below: float | None = None,
) -> T:
    """An attrs field with the line that `undermark plugins` prints, and optional bounds."""
    limits = attrs.validators
    bounds = [(limits.ge, least), (limits.gt, above), (limits.le, most), (limits.lt, below)]
    checks: list[Any] = [check(bound) for check, bound in bounds if bound is not None]
    return attrs.field(default=default, validator=checks, metadata={"help": help})


class Described(TypedDict):
    name: str
    default: Any
    help: str


def describe(cls: object) -> tuple[str, list[Described]]:
    """An attrs class's first line of documentation, and its options. Other things have neither."""
    if not (isinstance(cls, type) and attrs.has(cls)):
        return "", []
    options = [
        Described(name=field.alias, default=_default(field), help=field.metadata.get("help", ""))
        for field in attrs.fields(cls)
        if field.init
    ]
    return (cls.__doc__ or "").strip().partition("\n")[0], options


def _default(field: Any) -> Any:
    """None if the option must be given, or depends on the others."""
    if factory := getattr(field.default, "factory", None):
        return None if field.default.takes_self else factory()
    return None if field.default is attrs.NOTHING else field.default
