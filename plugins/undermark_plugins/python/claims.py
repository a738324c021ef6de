"""What the files of a tree do to each other's names, found by text so that it costs no parse.

Modules are told apart by their last name only, which can claim too much but not too little.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import Factory, define

_IMPORT = re.compile(rb"import\b[ \t]*(\([^)]{0,20000}\)|(?:[^\n#;\\]|\\\r?\n)*)")
_FROM = re.compile(rb"from\s+([\w.]+)[\s\\]*$")
_ITEM = re.compile(rb"(\w+(?:\.\w+)*|\*)(?:\s+as\s+(\w+))?")
# `.x`, `.x =`, and `, "x"` as given to setattr or mock.patch.object.
_ATTRIBUTE = re.compile(rb"""(?:\.|,\s*["'])(\w+)( *=(?!=)|["']|)""")
_PATCHED = re.compile(rb"""\.(\w+)["']""")
_LAST_WORD = re.compile(rb"\w*$")


def claims(paths: Sequence[Path]) -> dict[Path, frozenset[str]]:
    """For each file, claims of three kinds.

    `name`, or `*`: another file uses this global. `json.dump`: another file replaces that.
    `json.py`: a script of that name lies beside it, and hides the library.
    """
    tree = _Tree({_module(path) for path in paths})
    imports = {path: tree.read(path) for path in paths}
    files = defaultdict(set)
    for path in paths:
        files[path.parent].add(path.name.encode(errors="replace"))
    found = {}
    for path, modules in imports.items():
        claimed = tree.used[_module(path)].union(*(tree.replaced[m] for m in modules))
        if b"__init__.py" not in (beside := files[path.parent]):
            claimed.update(m + b".py" for m in modules if m + b".py" in beside)
        found[path] = frozenset(each.decode("latin-1") for each in claimed)
    return found


def _module(path: Path) -> bytes:
    name = path.absolute().parent.name if path.stem == "__init__" else path.stem
    return name.encode(errors="replace")


def _attributes(name: bytes, data: bytes) -> Iterator[tuple[bytes, bool]]:
    """Each attribute taken from `name`, and whether it is set."""
    at = data.find(name)
    while at >= 0:
        end = at + len(name)
        if not data[at - 1 : at].isalnum() and (match := _ATTRIBUTE.match(data, end)):
            yield match[1], bool(match[2])
        at = data.find(name, end)


@define
class _Tree:
    modules: set[bytes]
    used: dict[bytes, set[bytes]] = Factory(lambda: defaultdict(set))
    replaced: dict[bytes, set[bytes]] = Factory(lambda: defaultdict(set))

    def read(self, path: Path) -> set[bytes]:
        """Note what a file does to other modules, and return the names of those it imports."""
        data = path.read_bytes()
        # Importing a submodule binds its name in the package.
        package = path.absolute().parents[path.stem == "__init__"]
        self.used[package.name.encode(errors="replace")].add(_module(path))
        imported = {b"builtins"}
        bound: set[tuple[bytes, bytes]] = set()
        for statement in _IMPORT.finditer(data):
            origin = _FROM.search(data, max(statement.start() - 200, 0), statement.start())
            source = origin[1].rpartition(b".")[2] if origin else b""
            if origin and not source:
                source = _module(path.absolute().parents[: len(origin[1])][-1] / "__init__.py")
            imported.update(origin[1].split(b".") if origin else ())
            for dotted, alias in _ITEM.findall(statement[1]):
                self.used[source].add(dotted)
                parts = dotted.split(b".")
                imported.update(parts)
                if dotted in self.modules if origin else dotted != b"*":
                    bound.update(zip(parts, parts, strict=True), [(parts[-1], alias or parts[-1])])
        for module, name in bound:
            for word, is_set in _attributes(name, data):
                self._note(module, word, is_set)
        for match in _PATCHED.finditer(data) if b"patch" in data else ():
            if owner := _LAST_WORD.search(data, max(match.start() - 80, 0), match.start()):
                self._note(owner[0], match[1], True)
        return imported

    def _note(self, module: bytes, word: bytes, is_set: bool) -> None:
        self.used[module].add(word)
        if is_set:
            self.replaced[module].add(module + b"." + word)
