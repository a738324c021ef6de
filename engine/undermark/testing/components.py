"""What is asked of every component that config chooses, and how faults are reported."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from undermark.config import build
from undermark.registry import Kind

NAME = re.compile(r"[A-Za-z][\w-]*")
"""Other characters have a meaning in `--set` and in chains of attacks."""


def report(name: object, faults: Iterable[str]) -> None:
    if found := list(dict.fromkeys(faults)):
        raise AssertionError("\n".join([f"{name}:", *found]))


def configured(kind: Kind[Any], component: object) -> Any:
    """An instance whose options are sound. A name or a class gets its default options."""
    given: Any = kind.get(component) if isinstance(component, str) else component
    cls = given if isinstance(given, type) else type(given)
    if not attrs.has(cls):
        report(cls.__name__, ["it must be an attrs class; decorate it with @frozen"])
    instance = cls() if given is cls else given
    report(cls.__name__, _option_faults(instance))
    return instance


def _option_faults(component: Any) -> Iterator[str]:
    cls = type(component)
    name = getattr(cls, "name", None)
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        yield 'it needs a name of letters, digits and dashes: `name: ClassVar[str] = "my-own"`'
    if not cls.__doc__:
        yield "it needs a docstring, whose first line `undermark plugins` prints"
    options = {}
    for field in attrs.fields(cls):
        if not field.init:
            continue
        value = options[field.alias] = getattr(component, field.name)
        if field.alias == "use":
            yield 'no option can be named "use", which chooses the component'
        if not field.metadata.get("help"):
            yield f'"{field.alias}" has no help; declare it with undermark.options.option'
        try:
            setattr(component, field.name, value)
            yield "its options can be changed; decorate it with @frozen"
        except attrs.exceptions.FrozenError:
            pass
    # Keys and audits store options as JSON, and read them back as config.
    try:
        if build(cls, json.loads(json.dumps(options, default=attrs.asdict))) != component:
            yield "its options do not come back the same from a file"
    except Exception as error:
        yield (
            f"config cannot set its options ({error!r}); give each the type bool, int, float, "
            "str, a Literal, a tuple of those, or one of those or None"
        )
