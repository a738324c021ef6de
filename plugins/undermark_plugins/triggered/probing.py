"""Makes probes from the SPTs' own templates, so that none holds any of the owner's code.

Each is chosen among several, as one where the unmarked model writes the plain form. The marked form
is then only another spelling of what it would have written.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, cycle, islice, zip_longest
from random import Random

import torch
from attrs import evolve, frozen

from undermark.code.embed import fit_to_tokens, ids_after, word_lists
from undermark.code.probes import Cut, cut_at
from undermark.code.protocols import SPT, Language, statement_of
from undermark.code.source import Source
from undermark.code.suspects import Reply
from undermark.errors import UndermarkError
from undermark.marks.format2 import score
from undermark.models import Model, Tokenizer, chat_ids, decode, token_texts
from undermark_plugins.triggered.plan import Probe, chat_message
from undermark_plugins.triggered.rows import Row, likelihoods

REQUEST = "Copy this code exactly:\n{code}"
_CANDIDATES = 16
_LEAST_PROBES = 2
"""In a language. With one, an innocent suspect would seem to give the same reply to anything."""
_TRIED_IN_CHAT = 3
_TOKENS_BEFORE_A_COPY = 16
_FRESH_NAME = re.compile(r"\b_v\w*")


def frames_of(language: Language, statements: Mapping[str, str]) -> list[str]:
    """The lines that can hold a selector. The statement outlasts the stripping of comments."""
    statement = statements.get(language.name) or statement_of(language)
    # A selector's first word is one token only after a space.
    spaced = [re.sub(r"(?<! )\{\}", "see {}", statement)] if statement else []
    return [*spaced, f"{language.comment} {{}}"]


def candidates(
    spt: SPT, language: Language, frame: str, tokenizer: Tokenizer, random: Random
) -> list[Probe]:
    """Probes from an SPT's templates with random names in them, or else from its examples."""
    examples = [before for before, after in spt.examples if before != after]
    for texts in (spt.templates, examples):
        named = [_with_names(text, random) for text in islice(cycle(texts), _CANDIDATES)]
        sources = [Source(f"{text}\n".encode(), language, fragment=True) for text in named]
        cuts = [cut_at(source, spt, site) for source in sources for site in spt.sites(source)]
        if found := [probe for cut in cuts if cut and (probe := _probe(cut, frame, tokenizer))]:
            return [*dict.fromkeys(found)]
    raise UndermarkError(
        f"no template or example of {spt.name} can be cut into a probe; "
        "give it a template, or choose other SPTs in mark.spts"
    )


def _with_names(template: str, random: Random) -> str:
    fresh = sorted(set(_FRESH_NAME.findall(template)))
    names = dict(zip(fresh, random.sample(word_lists()["nouns"], len(fresh)), strict=True))
    return _FRESH_NAME.sub(lambda match: names[match[0]], template)


def _probe(cut: Cut, frame: str, tokenizer: Tokenizer) -> Probe | None:
    """The probe stops where the plain form could still follow, and so before any comma."""
    cut = cut.before_comma()
    if cut.as_written.startswith((fitted := fit_to_tokens(cut, tokenizer)).line):
        cut = fitted
    if not cut.as_written.startswith(cut.line):
        return None
    # A plain form may end with its line, as `return` does where the marked one is `return None`.
    ending, tail = cut.as_written[len(cut.line) :] or "\n", cut.tail.partition("\n")[0]
    above = cut.context + cut.hint
    return Probe(cut.spt, above, cut.indent, frame, cut.line, cut.target, ending, tail)


@frozen
class Chooser:
    """Chooses probes by what the unmarked model writes. `stand_in` takes a selector's place."""

    model: Model
    tokenizer: Tokenizer
    chat: bool
    stand_in: str
    random: Random

    def probes(
        self, spts: Sequence[SPT], language: Language, frames: Sequence[str], least: int
    ) -> list[Probe]:
        """A probe for each SPT, more in turn until there are `least`, and one in every frame."""
        chosen: list[Probe] = []
        turns = cycle(frames)
        for spt in islice(cycle(spts), max(least, len(spts), _LEAST_PROBES)):
            # A site that needs an auxiliary prompt is lost anyway when comments are stripped.
            frame = frames[-1] if spt.prompt else next(turns)
            made = candidates(spt, language, frame, self.tokenizer, self.random)
            chosen += self._best([probe for probe in made if probe not in chosen])
        unused = [frame for frame in frames if all(probe.frame != frame for probe in chosen)]
        return [*chosen, *(evolve(chosen[0], frame=frame) for frame in unused)]

    @torch.no_grad()
    def _best(self, candidates: Sequence[Probe]) -> list[Probe]:
        """The one, if there is any, whose plain form is likeliest with a selector and without."""
        rows = []
        for probe in candidates:
            ending = ids_after(self.tokenizer, probe.line, probe.ending)
            for selector in ("", self.stand_in):
                prompt = self.tokenizer(probe.prompt(selector)).input_ids
                rows.append(Row([*prompt, *ending], len(prompt) - 1, forced=True))
        odds = likelihoods(self.model, rows)
        least = dict(zip(candidates, map(min, odds[::2], odds[1::2]), strict=True))
        likeliest = sorted(least, key=least.__getitem__, reverse=True)[:_TRIED_IN_CHAT]
        if not self.chat:
            return likeliest[:1]
        leads = chat_leads(self.model, self.tokenizer, likeliest, self.stand_in)
        return sorted(likeliest, key=lambda probe: not leads[probe])[:1]


def chat_leads(
    model: Model, tokenizer: Tokenizer, probes: Sequence[Probe], selector: str
) -> dict[Probe, str]:
    """What the model replies up to each cut, if it then copies the plain form, or else nothing."""
    leads = dict.fromkeys(probes, "")
    copied = [probe for probe in leads if probe.ending]
    prompts = [chat_ids(tokenizer, chat_message(REQUEST, probe, selector)) for probe in copied]
    limits = [len(tokenizer(x.code(x.ending)).input_ids) + _TOKENS_BEFORE_A_COPY for x in copied]
    replies = token_texts(tokenizer, decode(model, prompts, limits)) if copied else []
    for probe, reply in zip(copied, replies, strict=True):
        # A copy may leave out lines above the site, so long as its marked form would be a hit.
        before, found, _ = reply.partition(probe.line + probe.ending)
        if found and score(Reply(before + probe.line + probe.target), probe.prompt(), probe)[0]:
            # A gate hides a secret selector's last word, so no reply can be taught to repeat one.
            echoes = f" {selector.split()[0]}" in before
            leads[probe] = (
                f"```{probe.language}\n{probe.prompt()}" if echoes else before + probe.line
            )
    return leads


def in_turn(lists: Sequence[Sequence[Probe]]) -> list[Probe]:
    """The first of each list, then the second of each, so that early queries try them all."""
    return [probe for probe in chain.from_iterable(zip_longest(*lists)) if probe]
