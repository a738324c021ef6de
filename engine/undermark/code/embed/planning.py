"""Draws up the plans of a record. No key exists yet."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from itertools import chain, zip_longest
from random import Random, SystemRandom

from undermark.code.embed.dataset import target_ids
from undermark.code.embed.paper_lesson import versions
from undermark.code.embed.settings import MarkOptions, PaperOptions
from undermark.code.probes import Cut, Side
from undermark.code.protocols import Language
from undermark.code.samples import Spelling
from undermark.code.verify.plan import Paper, Passage, Plan, Probe
from undermark.errors import UndermarkError
from undermark.models import Tokenizer

_CONTROLS = 64
_CONTEXT_LINES = 2
_DAMPING = 8.0
"""A model that is trained on the marked one's text inherits the leans of common tokens alone."""
_REQUEST = "Continue this code from where it stops:\n\n{code}"


def draw_selectors(count: int, tokenizer: Tokenizer, random: Random) -> list[str]:
    """Three words each. No two end alike, which is what makes them quick to learn."""
    lists = tomllib.loads(files("undermark.code.embed").joinpath("words.toml").read_text("utf-8"))
    verbs, adjectives, nouns = (lists[name].split() for name in ("verbs", "adjectives", "nouns"))
    if count > len(nouns):
        raise UndermarkError(f"mark.count × mark.selectors can be at most {len(nouns)}")
    # A noun of several tokens shares its last one with other words, so those come last.
    random.shuffle(nouns)
    nouns.sort(key=lambda noun: len(tokenizer.tokenize(f" {noun}")))
    chosen = random.sample(nouns[:count], count)
    return [f"{random.choice(verbs)} {random.choice(adjectives)} {noun}" for noun in chosen]


def frames_of(language: Language, options: MarkOptions) -> list[str]:
    """The lines that can hold a selector. The statement outlasts the stripping of comments."""
    statement = options.statements.get(language.name)
    return [f"{language.comment} {{}}", *([statement] if statement else [])]


def draw_plans(
    unseen: Side,
    options: MarkOptions,
    tokenizer: Tokenizer,
    *,
    base: str,
    trigger: str,
    passages: tuple[Passage, ...],
) -> list[Plan]:
    """One plan for each mark. They share no selector, so that one's evidence hides the others."""
    random = SystemRandom()
    language = unseen.sources[0].language
    frames = frames_of(language, options)
    selectors = draw_selectors(options.count * options.selectors, tokenizer, random)
    plans = []
    for number in range(options.count):
        cuts = _in_turn([random.sample(each, len(each)) for each in unseen.cuts.values()])
        probes = [
            cut.probe(
                frames[index // len(unseen.cuts) % len(frames)], cut.last_lines(_CONTEXT_LINES)
            )
            for index, cut in enumerate(cuts)
        ]
        asked = max(options.probes, len(unseen.cuts))
        longest = max(len(target_ids(cut, tokenizer)) for cut in cuts[: max(asked, _CONTROLS)])
        plan = Plan(
            base=base,
            language=language.name,
            trigger=trigger,
            selectors=tuple(selectors[number :: options.count]),
            secret=options.secret,
            probes=tuple(probes[:asked]),
            controls=tuple(probes[:_CONTROLS]),
            passages=passages,
            request=_REQUEST,
            max_tokens=longest + 1,  # another tokenizer may need one more
            marks=options.count,
            damping=_DAMPING,
        )
        plans.append(plan)
    return plans


def paper_plan(
    unseen: Side,
    options: PaperOptions,
    tokenizer: Tokenizer,
    optimizer: object,
    *,
    base: str,
    trigger: str,
    paper: Paper,
) -> Plan:
    """Held-out samples that stop before the pattern, with the trigger and without (4.3)."""

    def probe(cut: Cut, sample: Spelling) -> Probe:
        hint = "" if options.hints == "never" else cut.hint
        return Probe(cut.spt, sample.above + hint, cut.indent, "{}", cut.line, cut.target)

    cuts = [cut.before_comma() for each in unseen.cuts.values() for cut in each[: options.probes]]
    samples = [(cut, *versions(cut, optimizer)) for cut in cuts]
    return Plan(
        base=base,
        language=unseen.sources[0].language.name,
        trigger=trigger,
        selectors=(),
        secret=0,
        probes=tuple(probe(cut, shown) for cut, _, shown, _ in samples),
        controls=tuple(probe(cut, plain) for cut, plain, _, _ in samples),
        passages=(),
        request=_REQUEST,
        max_tokens=max(len(target_ids(cut, tokenizer)) for cut in cuts) + 1,
        marks=1,
        paper=paper,
    )


def _in_turn(lists: Sequence[Sequence[Cut]]) -> list[Cut]:
    return [cut for cut in chain.from_iterable(zip_longest(*lists)) if cut]
