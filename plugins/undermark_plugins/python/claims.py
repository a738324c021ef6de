"""What the files of a tree do to each other's names, found by text so that it costs no parse.

Modules are told apart by their last name only, which can claim too much but not too little.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from attrs import Factory, define

_IMPORT = re.compile(rb"import\b[ \t]*(\([^)]{0,20000}\)|(?:[^\n#;\\]|\\\r?\n)*)")
_FROM = re.compile(rb"from\s+([\w.]+)[\s\\]*$")
_ITEM = re.compile(rb"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_PATCHED = re.compile(rb"""\.(\w+)["']""")
_LAST_WORD = re.compile(rb"\w*$")


def claims(paths: Sequence[Path]) -> dict[Path, frozenset[str]]:
    """For each file, claims of three kinds.

    `name`, or `*`: another file uses this global. `json.dump`: another file replaces that.
    `json.py`: a script of that name lies beside it, and hides the library.
    """
    tree = _Tree({_module(path) for path in paths})
    imports = {path: tree.read(path) for path in paths}
    files = {(path.parent, path.name.encode(errors="replace")) for path in paths}
    found = {}
    for path, modules in imports.items():
        claimed = set(tree.used[_module(path)])
        for module in (b"builtins", *modules):
            claimed.update(b"%s.%s" % (module, word) for word in tree.replaced[module])
        if (path.parent, b"__init__.py") not in files:
            claimed.update(m + b".py" for m in modules if (path.parent, m + b".py") in files)
        found[path] = frozenset(each.decode("latin-1") for each in claimed)
    return found


def _module(path: Path) -> bytes:
    name = path.absolute().parent.name if path.stem == "__init__" else path.stem
    return name.encode(errors="replace")


@cache
def _attributes(name: bytes) -> re.Pattern[bytes]:
    """`name.x`, `name.x =`, and `name, "x"` as given to setattr or mock.patch.object."""
    name = re.escape(name)
    return re.compile(rb"""%s(?<!\w%s)(?:\.|,\s*["'])(\w+)( *=(?!=)|["']|)""" % (name, name))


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
        imported, bound = set(), set()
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
                if not origin or dotted in self.modules:
                    bound.update(zip(parts, parts, strict=True), [(parts[-1], alias or parts[-1])])
        for module, name in bound:
            for word, is_set in set(_attributes(name).findall(data)):
                self._note(module, word, bool(is_set))
        for match in _PATCHED.finditer(data) if b"patch" in data else ():
            if owner := _LAST_WORD.search(data, max(match.start() - 80, 0), match.start()):
                self._note(owner[0], match[1], True)
        return imported

    def _note(self, module: bytes, word: bytes, is_set: bool) -> None:
        self.used[module].add(word)
        if is_set:
            self.replaced[module].add(word)
