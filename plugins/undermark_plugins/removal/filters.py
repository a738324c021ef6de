"""Attacks that leave the weights alone, and edit what goes in or comes out."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from undermark.code.attacks import Needs, editing_prompts, editing_replies, text_only
from undermark.options import option

if TYPE_CHECKING:
    from undermark.code.suspects import Suspect
    from undermark.code.thief import Thief

STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""


@frozen
class TextOnly:
    """Withholds log-probabilities."""

    name: ClassVar[str] = "text-only"
    needs: ClassVar[Needs] = ()

    def wrap(self, suspect: Suspect, thief: Thief) -> Suspect:
        return text_only(suspect)


@frozen
class StripComments:
    """Deletes the comments of each prompt."""

    name: ClassVar[str] = "strip-comments"
    needs: ClassVar[Needs] = ("corpus",)

    def wrap(self, suspect: Suspect, thief: Thief) -> Suspect:
        sign = thief.sources[0].language.comment
        return editing_prompts(suspect, lambda texts: [strip_comments(x, sign) for x in texts])


def strip_comments(text: str, sign: str) -> str:
    """It reads line by line, since a prompt may start inside a docstring and fool a parser."""
    comment = re.escape(sign) + r"[^\r\n]*"
    if sign == "//":
        comment += r"|/\*(?:[^*]|\*(?!/))*+\*/"
    found = rf"(?m)({STRING})|^[ \t]*+(?:{comment})[ \t]*\r?\n|(?<![ \t])[ \t]*+(?:{comment})"
    return re.sub(found, lambda match: match[1] or "", text)


@frozen
class Onion:
    """Deletes the tokens of each prompt without which the base finds it likeliest (ONION)."""

    name: ClassVar[str] = "onion"
    needs: ClassVar[Needs] = ("base",)
    tokens: int = option(10, "the most tokens to delete from a prompt", least=1)
    window: int = option(4, "tokens after a deletion that are scored again; 0 for all", least=0)

    def wrap(self, suspect: Suspect, thief: Thief) -> Suspect:
        from undermark_plugins.removal.onion import without_outliers

        edit = partial(without_outliers, thief.base, thief.tokenizer, self.tokens, self.window)
        return editing_prompts(suspect, edit)


@frozen
class Normalize:
    """Gives every known SPT in a reply its plain form, as a linter would."""

    name: ClassVar[str] = "normalize"
    needs: ClassVar[Needs] = ("corpus",)
    rules: tuple[str, ...] = option((), "rules files with more SPTs that the thief knows")
    guess: bool = option(True, "also what is only spelled like a marked form, with no proof")

    def wrap(self, suspect: Suspect, thief: Thief) -> Suspect:
        from undermark.code.rules import known_spts
        from undermark_plugins.removal.normalizer import Normalizer

        spts = known_spts(self.rules).values()
        normalizer = Normalizer(thief.sources[0].language, spts, guess=self.guess)
        return editing_replies(suspect, normalizer.normalize)


@frozen
class RemovePatterns:
    """Deletes from replies whatever general rules for the four kinds of SPT match."""

    name: ClassVar[str] = "remove-patterns"
    needs: ClassVar[Needs] = ("corpus",)

    def wrap(self, suspect: Suspect, thief: Thief) -> Suspect:
        from undermark_plugins.removal.patterns import remove

        return editing_replies(suspect, remove)

    def figures(self, thief: Thief) -> Mapping[str, float]:
        from undermark_plugins.removal.patterns import detection_rates

        return detection_rates(thief.unseen)
