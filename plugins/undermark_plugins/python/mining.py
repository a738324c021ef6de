"""Derives explicit-default SPTs from the signatures of a module's public functions."""

import ast
import inspect
import keyword
import math
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from undermark.errors import UndermarkError, first_line
from undermark_plugins.python.program import CONVENTIONAL

Parameter = inspect.Parameter
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_MAX_LITERAL = 60


def mine(name: str) -> list[dict[str, Any]]:
    """A row for each literal default in the module and the public modules that it exposes."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise UndermarkError(f'"{name}" is not a module name; give one such as json or numpy.fft')
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            module = import_module(name)
        except (Exception, SystemExit) as error:  # importing runs the module's own code
            raise UndermarkError(
                f"cannot import {name}: {first_line(error)}; install it beside undermark"
            ) from None
        return [row for path, member in _members(module, name) for row in _rows(path, member)]


def _members(root: ModuleType, name: str) -> Iterator[tuple[str, object]]:
    queue, seen = [(name, root)], {id(root)}
    for path, module in queue:
        for word in sorted(set(map(str, getattr(module, "__all__", None) or dir(module)))):
            if word.startswith("_") or not (word.isascii() and word.isidentifier()):
                continue
            try:
                member = getattr(module, word)
            except Exception:  # a lazy attribute whose own import fails
                continue
            if not isinstance(member, ModuleType):
                yield f"{path}.{word}", member
            elif member.__name__ == f"{path}.{word}" and id(member) not in seen:
                seen.add(id(member))
                queue.append((member.__name__, member))


def _callee(member: Any) -> Any:
    """The function that receives a call's arguments just as they are, or None if we cannot tell.

    A decorator or an extension may advertise a default and still notice that it was passed.
    """
    if type(member).__name__ == "_ArrayFunctionDispatcher":  # NumPy's, which only forwards
        return _callee(member.__wrapped__)
    if isinstance(member, type):
        makers = inspect.getattr_static(member, "__new__"), type(member).__call__
        plain = makers == (vars(object)["__new__"], type.__call__)
        start = inspect.getattr_static(member, "__init__")
        return MethodType(start, member) if plain and isinstance(start, FunctionType) else None
    if isinstance(member, BuiltinFunctionType):
        # CPython generates these signatures from the code that parses the arguments.
        return member if member.__module__ in sys.stdlib_module_names else None
    function = member.__func__ if isinstance(member, MethodType) else member
    honest = isinstance(function, FunctionType) and not hasattr(function, "__signature__")
    return member if honest else None


def _is_literal(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_literal, value))
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str, bytes)


def _is_sentinel(parameter: Parameter, callee: Any) -> bool:
    """Whether the function may tell its default from an equal value, by `is`."""
    if parameter.default is None or type(parameter.default) is bool:
        return False
    shared = getattr(callee, "__globals__", {}).items()
    names = {name for name, value in shared if value is parameter.default}
    if not names:
        return False
    try:
        source = inspect.getsource(callee)
        tree = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source)
    except (OSError, SyntaxError):
        return True
    return any(name.startswith("_") for name in names & _names(tree)) or any(
        isinstance(node, ast.Compare)
        and any(isinstance(each, ast.Is | ast.IsNot) for each in node.ops)
        and names & _names(node)
        for node in ast.walk(tree)
    )


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _rows(path: str, member: object) -> Iterator[dict[str, Any]]:
    callee = _callee(member)
    try:
        parameters = list(inspect.signature(callee, follow_wrapped=False).parameters.values())
    except (TypeError, ValueError, AttributeError):
        return
    required = [
        each
        for each in parameters
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    opening, function = _spelled(path)
    for index, parameter in enumerate(parameters):
        name = parameter.name
        if parameter.kind is Parameter.POSITIONAL_ONLY or not _is_literal(parameter.default):
            continue
        value = ascii(parameter.default)
        if name.startswith("_") or not name.isascii() or keyword.iskeyword(name):
            continue
        if len(value) > _MAX_LITERAL or _is_sentinel(parameter, callee):
            continue
        shown = [_passed(each, each.name) for each in required]
        forms = [f"{function}({', '.join(each)})" for each in (shown, [*shown, f"{name}={value}"])]
        fresh = ", ".join(_passed(each, "_v1") for each in required)
        yield {
            "name": f"python/{path}-{name}",
            "kind": "keyword-default",
            "functions": [path],
            "keyword": name,
            **({"position": index} if parameter.kind in _POSITIONAL else {}),
            "value": value,
            "forms": forms,
            "condition": f"The function is the real one, and the default of {name} is {value}.",
            "examples": [[f"{opening}{form}\n" for form in forms]],
            "templates": [f"{opening}_v1 = 1\n_v2 = {function}({fresh})"],
        }


def _passed(parameter: Parameter, value: str) -> str:
    return value if parameter.kind in _POSITIONAL else f"{parameter.name}={value}"


def _spelled(path: str) -> tuple[str, str]:
    """The import line, and the function's name after it, as people usually write them."""
    root, _, rest = path.partition(".")
    if root == "builtins":
        return "", rest
    for short, module in CONVENTIONAL.items():
        if root == module.decode():
            return f"import {root} as {short.decode()}\n", f"{short.decode()}.{rest}"
    return f"import {path.rpartition('.')[0]}\n", path
