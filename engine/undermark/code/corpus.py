"""Streams the sources of a corpus, and splits them by file into training and held-out sides."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from random import Random
from typing import NamedTuple

from undermark.code.protocols import Language
from undermark.code.source import Source
from undermark.errors import UndermarkError, unknown
from undermark.files import PathLike, require_existing
from undermark.progress import log
from undermark.registry import LANGUAGES
from undermark.rows import Row, holds_rows, read_rows, text_of

MAX_SOURCE_BYTES = 4 * 2**20
_SKIPPED_FOLDERS = {"site-packages", "node_modules", "__pycache__"}
_CODE_FIELDS = ("code", "func_code_string", "whole_func_string", "original_string", "content")
_ROWS_THAT_VOTE = 100
_LOCATION = re.compile(r":\d+$")


class _Layout(NamedTuple):
    """Where a data set's rows name their repository and file, and whether they are functions."""

    repository: str
    path: str
    fragment: bool


_LAYOUTS = (
    _Layout("repo", "path", True),  # CodeSearchNet as first published
    _Layout("repository_name", "func_path_in_repository", True),  # and on the hub
    _Layout("max_stars_repo_name", "max_stars_repo_path", False),  # The Stack
    _Layout("repo_name", "path", False),  # CodeParrot
)


def read_corpus(
    paths: Iterable[PathLike] | PathLike,
    *,
    field: str | None = None,
    language: str | None = None,
    seed: int = 0,
) -> Iterator[Source]:
    """The sources in files, folders and row files: one language, UTF-8, LF line ends, no BOM.

    A folder's files come in a seeded order, so a caller that stops early has a fair sample.
    """
    roots = [Path(each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not roots:
        raise UndermarkError("no corpus; give files, folders, JSON Lines or Parquet with --corpus")
    for root in roots:
        require_existing(root)
    return _sources(roots, field, LANGUAGES.get(language.lower()) if language else None, seed)


def held_out(source: Source) -> bool:
    """Whether training must not see a source, as holds for about one file in four.

    Ask before rewriting or augmenting it: a whole file's side depends on its bytes alone.
    """
    by_name = source.fragment and not _LOCATION.search(source.origin) and "/" in source.origin
    identity = source.origin.encode(errors="replace") if by_name else source.data
    return hashlib.sha256(identity).digest()[0] < 64


def _sources(
    roots: list[Path], field: str | None, language: Language | None, seed: int
) -> Iterator[Source]:
    listings = [
        _listing(root, language, field, seed) if root.is_dir() else [str(root)] for root in roots
    ]
    # Taking turns lets every path that the user gave reach a caller that stops early.
    files = list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*listings)))))
    named = set(map(str, roots))
    empty = True
    language = language or _commonest_language(files)
    for file in files:
        if holds_rows(file) or (file in named and _names_rows(file, field)):
            rows = read_rows(file)
            sample = list(islice(rows, _ROWS_THAT_VOTE))
            if not sample:
                continue
            language = language or _language_of_rows(sample, field)
            sources = _row_sources(chain(sample, rows), field, language)
        else:
            sources = _file_source(file, language, named=file in named)
        for source in sources:
            empty = False
            yield source
    if empty:
        wanted = language.name if language else " or ".join(LANGUAGES.all())
        raise UndermarkError(
            f"{', '.join(map(str, roots[:3]))}: no {wanted} code found; "
            "give source files, folders of them, JSON Lines or Parquet"
        )


def _listing(root: Path, language: Language | None, field: str | None, seed: int) -> list[str]:
    """A folder's source files, or its row files if it is a data set, in a seeded order."""
    languages = [language] if language else LANGUAGES.all().values()
    suffixes = tuple(suffix for each in languages for suffix in each.suffixes)
    code, rows = [], []
    for folder, folders, names in os.walk(root):
        folders[:] = [each for each in folders if each[0] != "." and each not in _SKIPPED_FOLDERS]
        for name in names:
            if name[0] != "." and name.lower().endswith(suffixes):
                code.append(f"{folder}{os.sep}{name}")
            elif name[0] != "." and holds_rows(name):
                rows.append(f"{folder}{os.sep}{name}")
    # A data set often ships with its loading script, and a project with a few JSON Lines fixtures.
    data_set = rows and (field is not None or len(code) <= 1)
    files = sorted(filter(os.path.isfile, rows if data_set else code))
    Random(seed).shuffle(files)
    return files


def _names_rows(file: str, field: str | None) -> bool:
    """Whether a file that was named outright holds rows, though its ending is not the usual one."""
    return file.lower().endswith((".json", ".gz")) or bool(field and not _language_of_name(file))


def _language_of_name(name: str) -> Language | None:
    lower = name.lower()
    return next((each for each in LANGUAGES.all().values() if lower.endswith(each.suffixes)), None)


def _commonest_language(files: Iterable[str]) -> Language | None:
    votes = Counter(each.name for each in map(_language_of_name, files) if each)
    return LANGUAGES.get(max(sorted(votes), key=votes.__getitem__)) if votes else None


def _file_source(file: str, language: Language | None, *, named: bool) -> Iterator[Source]:
    path = Path(file)
    if language is None or (path.suffix and not file.lower().endswith(language.suffixes)):
        if named:
            log.warning("skipped %s: not a %s file", file, language.name if language else "source")
        return
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_SOURCE_BYTES + 1)
        if len(data) > MAX_SOURCE_BYTES:
            problem = f"over the limit of {MAX_SOURCE_BYTES >> 20} MB; split it or leave it out"
        else:
            if data := _clean(data.decode()):
                yield Source(data, language, file)
            return
    except OSError as error:
        problem = f"{error.strerror}; check the path"
    except UnicodeDecodeError:
        problem = "not UTF-8 text; save it as UTF-8"
    if named:
        raise UndermarkError(f"{file}: {problem}")


def _clean(text: str) -> bytes:
    """UTF-8 with LF ends and no BOM, or nothing if the text is blank or binary."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return b"" if text.isspace() or "\0" in text else text.encode(errors="replace")


def _code(location: str, row: Row, field: str | None) -> bytes:
    field = field or next((name for name in _CODE_FIELDS if name in row), _CODE_FIELDS[0])
    if field in row and row[field] is None:
        return b""
    data = _clean(text_of(location, row, field, "--field"))
    return data if len(data) <= MAX_SOURCE_BYTES else b""


def _file_of(row: Row) -> tuple[str | None, bool]:
    """The repository and path that a row names, if any, and whether it may be a mere fragment."""
    for layout in _LAYOUTS:
        if row.get(layout.repository) and row.get(layout.path):
            return f"{row[layout.repository]}/{row[layout.path]}", layout.fragment
    return (f"./{row['path']}" if row.get("path") else None), True


def _stated_language(row: Row) -> str | None:
    stated = row.get("language") or row.get("lang")
    label = stated.strip().lower() if isinstance(stated, str) else None
    # A label may be a file's ending, such as py or js.
    language = _language_of_name(f".{label}" if label else (_file_of(row)[0] or ""))
    return language.name if language else (label or None)


def _language_of_rows(sample: list[tuple[str, Row]], field: str | None) -> Language:
    """The language that most rows state. A row that states none votes for grammars that fit it."""
    languages = LANGUAGES.all()
    votes: Counter[str] = Counter()
    for location, row in sample:
        if stated := _stated_language(row):
            votes[stated] += 1
        elif data := _code(location, row, field):
            trees = ((name, each.parse(data)) for name, each in languages.items())
            votes.update(name for name, tree in trees if not tree.root_node.has_error)
    ranked = [(name, count) for name, count in votes.most_common() if name in languages]
    if ranked and (len(ranked) == 1 or ranked[0][1] > ranked[1][1] or stated):
        return languages[ranked[0][0]]
    if votes and not ranked:
        error = unknown("language", votes.most_common(1)[0][0][:40], languages)
        raise UndermarkError(f"{sample[0][0]}: {error}")
    raise UndermarkError(f"{sample[0][0]}: cannot tell the language of the code; pass --language")


def _row_sources(
    rows: Iterable[tuple[str, Row]], field: str | None, language: Language
) -> Iterator[Source]:
    told = False
    for location, row in rows:
        if (stated := _stated_language(row)) not in (None, language.name):
            if not told:
                message = "%s: skipping rows like this one, in %.40r and not in %s"
                log.warning(message, location, stated, language.name)
            told = True
        elif data := _code(location, row, field):
            origin, fragment = _file_of(row)
            yield Source(data, language, origin or location, fragment)
