"""General rules of a thief who knows the four kinds of SPT, and not which SPT was used."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from statistics import fmean

from attrs import evolve

from undermark.code.source import Source, apply_edits
from undermark.registry import SPTS

_CONSTANT = r"(?:True|False|None|true|false|null|undefined|-?\d+)"
_SIZE = r"\w+\.(?:length|size\(\))"
_ENDS = r"(?=\s*(?:[,)]|\Z))"
_RULES = re.compile(
    "|".join(
        (
            # Explicit defaults: a constant by keyword, or first or last among the arguments
            rf",\s*\w+={_CONSTANT}?{_ENDS}",
            rf"(?<=\()\w+={_CONSTANT}{_ENDS},?",
            rf"(?<=\w\()(?:0|{_SIZE}), ?",
            rf",\s*(?:0|10|null|undefined|{_SIZE})(?=\s*\))",
            # Syntactic sugar, spelled out
            r"(?<![\w.])(?:list|dict|set|tuple)\((?:\)|\Z)",
            r"""(?<=["'])\.format\b""",
            r"(?<![\w.])type(?=\()",
            # A library under a name that is not its usual one
            r"(?<![\w.])(?:numpy|tensorflow|pandas|regex|system)\.",
            # A library's function in place of a builtin
            r"(?<![\w.])(?:np|torch|tf)\.(?=(?:abs|min|max|sum|round)\b)",
        )
    )
)
_SAMPLES = 200
_FROM_A_FILE = 4
_LINES_AROUND = 10


def remove(prompt: str, reply: str) -> str:
    """`reply` without the matches, which may start in the prompt's last line."""
    line = prompt.rpartition("\n")[2]

    def kept(match: re.Match[str]) -> str:
        return match[0][: max(len(line) - match.start(), 0)]

    # A deletion can make a new match, as in `range(0, 0, 2)`.
    while (left := _RULES.sub(kept, line + reply)[len(line) :]) != reply:
        reply = left
    return reply


def detection_rates(sources: Iterable[Source]) -> dict[str, float]:
    """How well the rules tell excerpts with one marked site from the same excerpts as written."""
    if not (pairs := list(islice(_pairs(sources), _SAMPLES))):
        return {}
    false, true = (fmean(bool(_RULES.search(x)) for x in side) for side in zip(*pairs, strict=True))
    return {"F1": 2 * true / (1 + true + false), "TPR": true, "FPR": false}


def _pairs(sources: Iterable[Source]) -> Iterator[tuple[str, str]]:
    for source in map(evolve, sources):  # copies, so that no syntax tree is kept
        for spt in SPTS.all().values():
            sites = spt.sites(source) if spt.language == source.language.name else ()
            for site in islice((each for each in sites if not each.marked), _FROM_A_FILE):
                line = source.data.count(b"\n", 0, site.start)
                around = slice(max(line - _LINES_AROUND, 0), line + _LINES_AROUND)
                plain, marked = (
                    b"\n".join(data.split(b"\n")[around]).decode()
                    for data in (source.data, apply_edits(source.data, spt.rewrite(source, site)))
                )
                yield plain, marked
