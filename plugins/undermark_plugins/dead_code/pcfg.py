"""Draws code, and names for it, from the grammars in pcfg.toml."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any

from attrs import Factory, define

_SYMBOL = re.compile(r"\$([a-z]+)")
_MAX_DEPTH = 12


@cache
def _grammars() -> dict[str, Any]:
    grammars = tomllib.loads(files(__package__).joinpath("pcfg.toml").read_text("utf-8"))
    return grammars | {key: grammars[key].split() for key in ("words", "qualifiers")}


@define
class Draw:
    """One block's derivation. It remembers the names that it has made up."""

    language: str
    random: Random
    taken: frozenset[str]
    """Words that a fresh name must differ from."""
    parameters: Sequence[str] = ()
    camel_case: bool = False
    site: str = ""
    made: set[str] = Factory(set)

    def has(self, symbol: str) -> bool:
        return symbol in _grammars()[self.language]

    def expand(self, symbol: str, depth: int = 0) -> str:
        """Code for a symbol, indented with tabs."""
        if not self.has(symbol):
            return self._terminal(symbol)
        weights = _grammars()[self.language][symbol]
        options = list(weights)
        if depth < _MAX_DEPTH:
            options = self.random.choices(options, list(weights.values()))
        lines = []
        for line in options[0].split("\n"):
            margin = "\n" + "\t" * line.count("\t")
            code = _SYMBOL.sub(lambda found: self.expand(found[1], depth + 1), line)
            lines.append(code.replace("\n", margin))
        return "\n".join(lines)

    def _terminal(self, symbol: str) -> str:
        match symbol:
            case "site":
                return self.site
            case "low":
                return str(self.random.randrange(10))
            case "high":
                return str(self.random.randrange(10, 100))
            case "word":
                return str(self.random.choice(_grammars()["words"]))
            case "name":
                return self._name()
            case "known" if self.parameters:
                return self.random.choice(self.parameters)
            case "known" | "fresh":
                name = self._name()
                while name in self.taken or name in self.made:
                    name = self._join(self._terminal("word"), name)
                self.made.add(name)
                return name
        raise KeyError(symbol)

    def _name(self) -> str:
        name = self._terminal("word")
        if self.random.random() < 0.25 and not name.endswith(("s", "x", "y", "h")):
            name += "s"
        if self.random.random() < 0.5:
            firsts = _grammars()[self.random.choice(("words", "qualifiers"))]
            return self._join(self.random.choice(firsts), name)
        return name

    def _join(self, first: str, rest: str) -> str:
        return first + rest[0].upper() + rest[1:] if self.camel_case else f"{first}_{rest}"
