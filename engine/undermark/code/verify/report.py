"""The verdict as one HTML page that a non-specialist can read."""

from pathlib import Path

from undermark.code.verify.evidence import Evidence
from undermark.code.verify.judge import Answer, Verification, read_answers, selector_scores
from undermark.code.verify.schedule import schedule
from undermark.pages import write_page

_SAMPLES = 3


def write_report(path: Path, evidence: Evidence, result: Verification) -> None:
    """The page holds no key, and the words of no selector."""
    mark = evidence.mark
    answers = read_answers(schedule(mark.plan, evidence.chat).questions, evidence.replies)
    scores = selector_scores(answers)
    # Sorted, so that a dot's place does not give its selector away.
    bars = sorted((score, selector in mark.subset) for selector, score in scores.items())
    keyed = [each for each in answers if each and each.question.selector is not None]

    def hide(text: str) -> str:
        for selector in mark.plan.selectors:
            text = text.replace(selector, "‹phrase›")
        return text

    def samples(secret: bool) -> list[tuple[str, str, bool]]:
        chosen: list[Answer] = [a for a in keyed if (a.question.selector in mark.subset) == secret]
        return [(hide(a.question.prompt), hide(a.reply.text), a.hit) for a in chosen[:_SAMPLES]]

    write_page(
        path,
        "verification.html",
        result=result,
        evidence=evidence,
        plan=mark.plan,
        bars=bars,
        samples={"a secret phrase": samples(True), "a decoy": samples(False)},
    )
