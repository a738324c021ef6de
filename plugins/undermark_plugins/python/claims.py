"""What the files of a tree take from each other, found by text so that it costs no parse.

Modules are told apart by their last name only, which can claim too much but not too little.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

_IMPORT = re.compile(rb"import\b[ \t]*(\([^)]{0,20000}\)|(?:[^\n#;\\]|\\\r?\n)*)")
_FROM = re.compile(rb"from\s+([\w.]+)[\s\\]*$")
_ITEM = re.compile(rb"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_PATCHED = re.compile(rb"""\.(\w+)["']""")
_LAST_WORD = re.compile(rb"\w*$")


def claims(paths: Sequence[Path]) -> dict[Path, frozenset[str]]:
    """For each file, the globals that others name (`*` for all), and its neighbours, as `x.py`.

    A script's neighbour hides the library of the same name.
    """
    modules = {path: _module(path) for path in paths}
    known = set(modules.values())
    taken: dict[bytes, set[str]] = defaultdict(set)
    neighbours: dict[Path, set[str]] = defaultdict(set)
    for path in paths:
        for module, name in _reaches(path, known):
            taken[module].add(name.decode())
        neighbours[path.parent].add(path.name)
        # Importing a submodule binds its name in the package.
        package = path.absolute().parents[path.stem == "__init__"]
        taken[_module(package / "__init__.py")].add(modules[path].decode())
    beside = {
        folder: frozenset(() if "__init__.py" in names else names)
        for folder, names in neighbours.items()
    }
    return {
        path: beside[path.parent] | taken[module] if taken[module] else beside[path.parent]
        for path, module in modules.items()
    }


def _module(path: Path) -> bytes:
    name = path.absolute().parent.name if path.stem == "__init__" else path.stem
    return name.encode(errors="replace")


@cache
def _attributes(name: bytes) -> re.Pattern[bytes]:
    """`name.x`, and `name, "x"` as given to getattr or mock.patch.object."""
    return re.compile(rb"""%s(?<!\w%s)(?:\.|,\s*["'])(\w+)""" % (name, name))


def _reaches(path: Path, known: set[bytes]) -> Iterator[tuple[bytes, bytes]]:
    data = path.read_bytes()
    bound = set()
    for statement in _IMPORT.finditer(data):
        origin = _FROM.search(data, max(statement.start() - 200, 0), statement.start())
        source = origin[1].rpartition(b".")[2] if origin else b""
        if origin and not source:
            source = _module(path.absolute().parents[: len(origin[1])][-1] / "__init__.py")
        for dotted, alias in _ITEM.findall(statement[1]):
            if source in known:
                yield source, dotted
            parts = dotted.split(b".")
            bound.update(zip(parts, parts, strict=True), [(parts[-1], alias or parts[-1])])
    for module, name in bound:
        if module in known:
            yield from ((module, word) for word in _attributes(name).findall(data))
    if b"patch" in data:
        for match in _PATCHED.finditer(data):
            owner = _LAST_WORD.search(data, max(match.start() - 80, 0), match.start())
            if owner and owner[0] in known:
                yield owner[0], match[1]
