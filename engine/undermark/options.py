"""Declares a component's options, so that they are documented and checked in one place."""

from typing import Any, TypeVar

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
