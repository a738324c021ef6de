"""Checks for the authors of SPTs: `check_spt(spt)` in a test is enough."""

from __future__ import annotations

from collections.abc import Iterator

from undermark.code.protocols import SPT, Language
from undermark.code.rewriting import rewrite_all, syntax_error
from undermark.code.source import Source, apply_edits
from undermark.registry import LANGUAGES, SPTS


def check_spt(spt: SPT | str, language: Language | None = None) -> None:
    """Check an SPT's examples, their round trip, that all it writes parses, and its templates.

    Raises AssertionError with every fault. Pass `language` if that is not installed.
    """
    checked = SPTS.get(spt) if isinstance(spt, str) else spt
    language = language or LANGUAGES.get(checked.language)
    faults = []
    if not checked.name.startswith(f"{language.name}/"):
        faults.append(f'its name must start with "{language.name}/"')
    if all(before == after for before, after in checked.examples):
        faults.append("it needs an example that it changes")
    for number, (before, after) in enumerate(checked.examples, 1):
        # The same again as Windows saves it, which catches offsets counted in lines.
        for newline, label in (("\n", ""), ("\r\n", " with CRLF")):
            plain, marked = (
                Source(text.replace("\r\n", "\n").replace("\n", newline).encode(), language, name)
                for text, name in ((before, "before"), (after, "after"))
            )
            if found := list(_example_faults(checked, plain, marked)):
                faults += [f"example {number}{label}: {fault}" for fault in found]
                break
    for number, template in enumerate(checked.templates, 1):
        source = Source(template.encode(), language, fragment=True)
        if all(site.marked for site in checked.sites(source)):
            faults.append(f"template {number} has no plain site")
    if faults:
        raise AssertionError("\n".join([f"{checked.name}:", *faults]))


def _example_faults(spt: SPT, plain: Source, marked: Source) -> Iterator[str]:
    if error := syntax_error(plain) or syntax_error(marked):
        yield error
        return
    for source in (plain, marked):
        for site in spt.sites(source):
            data = apply_edits(source.data, spt.rewrite(source, site))
            if syntax_error(Source(data, source.language)):
                yield f"flipping the site at {site.start} gives {data!r}, which does not parse"
    if (data := rewrite_all(plain, [spt]).data) != marked.data:
        yield f"marking gives {data!r}, not {marked.data!r}"
    if (data := rewrite_all(marked, [spt], reverse=True).data) != plain.data:
        yield f"reversing gives {data!r}, not {plain.data!r}"
