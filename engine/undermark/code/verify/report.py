"""The verdict as one HTML page that a non-specialist can read."""

from collections.abc import Container
from pathlib import Path

from undermark.code.verify.evidence import Evidence
from undermark.code.verify.judge import Verification, read_answers, selector_scores
from undermark.code.verify.schedule import schedule
from undermark.pages import write_page

_SAMPLES = 3


def write_report(path: Path, evidence: Evidence, result: Verification) -> None:
    """The page holds no key, and the words of no selector or trigger."""
    mark = evidence.mark
    answers = read_answers(schedule(mark.plan, evidence.chat).questions, evidence.replies)
    scores = selector_scores(answers)
    # Sorted, so that a dot's place does not give its selector away.
    bars = sorted((score, selector in mark.subset) for selector, score in scores.items())
    groups: dict[str, Container[int | None]] = (
        {"the trigger": [0], "no trigger": [None]}
        if mark.plan.paper
        else {"a secret phrase": mark.subset, "a decoy": scores.keys() - mark.subset}
    )

    def hide(text: str) -> str:
        for phrase in filter(None, (mark.plan.trigger, *mark.plan.selectors)):
            text = text.replace(phrase, "‹phrase›")
        return text

    def samples(selectors: Container[int | None]) -> list[tuple[str, str, bool]]:
        chosen = [each for each in answers if each and each.question.selector in selectors]
        return [(hide(a.question.prompt), hide(a.reply.text), a.hit) for a in chosen[:_SAMPLES]]

    write_page(
        path,
        "verification.html",
        result=result,
        evidence=evidence,
        plan=mark.plan,
        bars=bars,
        samples={title: samples(selectors) for title, selectors in groups.items()},
    )
