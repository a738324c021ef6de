"""A language's own SPTs, which are named at once and built when one is first used.

Building them imports all the language's analysis, which most commands never need.
"""

from __future__ import annotations

import tomllib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from undermark.code.protocols import SPT, Language


def deferred_rules(path: Path, language: Language) -> list[SPT]:
    """As `rules.load_rules`, for a file that is known to be good."""
    rows = tomllib.loads(path.read_text("utf-8"))["spt"]
    return [_Deferred(row["name"], path, language) for row in rows]


class _Deferred:
    def __init__(self, name: str, path: Path, language: Language) -> None:
        self.name, self.language, self._file = name, language.name, (path, language)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # pickle asks before there is a `_file`
            raise AttributeError(attribute)
        value = vars(self)[attribute] = getattr(_built(*self._file)[self.name], attribute)
        return value

    def __repr__(self) -> str:
        return f"<SPT {self.name}>"


@cache
def _built(path: Path, language: Language) -> dict[str, SPT]:
    from undermark.code.rules import load_rules

    return {spt.name: spt for spt in load_rules(path, language)}
