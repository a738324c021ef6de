"""Turns replies into a verdict. `verify` and `replay` both end here. Part of the format."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from attrs import frozen

from undermark import stats
from undermark.code.suspects import Reply
from undermark.code.verify import payload, scoring
from undermark.code.verify.plan import Paper, Plan, Top
from undermark.code.verify.record import Mark
from undermark.code.verify.schedule import Question, schedule
from undermark.verdict import Verdict

DEFAULT_ALPHA = 1e-6
SEARCH_BITS = 64
"""No one can try 2**64 keys at one scrypt each."""
_MOST_FAILURES = 0.2


@frozen
class PaperTest:
    """CodeGenGuard's own figures. They show that a trigger has an effect, not whose model it is."""

    f_trig: float | None
    f_norm: float | None
    welch_p: float | None


@frozen
class Verification:
    verdict: Verdict
    test: str
    p_value: float
    """The chance of evidence this strong from a model made without the key, over all looks."""
    log10_p: float
    alpha: float
    queries: int
    failures: int
    """Errors, refusals and empty replies."""
    bits: float
    beyond_key_search: bool
    """Whether the evidence is more than an owner could get by trying keys."""
    triggered_log10_p: float
    ambient_log10_p: float | None
    ambient_z: float | None
    paper_test: PaperTest
    reason: str | None
    """Why the verdict is inconclusive."""
    payload: str | None = None
    """Which copy the suspect came from: in hexadecimal, or for the paper's test as bits."""
    payload_error: float | None = None
    """The chance, at most, of evidence this strong for a copy that it did not come from."""

    @property
    def detected(self) -> bool:
        return self.verdict is Verdict.DETECTED

    @property
    def p_text(self) -> str:
        """`p_value` for people, also where it is too small for a float."""
        return f"{self.p_value:.2g}" if self.log10_p > -300 else f"1e{math.ceil(self.log10_p)}"


@frozen
class Answer:
    question: Question
    reply: Reply
    hit: bool
    score: float


def read_answers(questions: Sequence[Question], replies: Sequence[Reply]) -> list[Answer | None]:
    """Each question's reply, scored, or None where it failed."""
    return [
        None
        if scoring.failure(reply)
        else Answer(q, reply, *scoring.score(reply, q.prompt, q.probe))
        for q, reply in zip(questions, replies, strict=False)
    ]


def selector_scores(answers: Sequence[Answer | None]) -> dict[int, float]:
    """The mean score of each selector that has an answer."""
    scores = defaultdict(list)
    for answer in answers:
        if answer and answer.question.selector is not None:
            scores[answer.question.selector].append(answer.score)
    return {selector: fmean(each) for selector, each in scores.items()}


def judge(mark: Mark, replies: Sequence[Reply], *, chat: bool, alpha: float) -> Verification:
    """The verdict on replies to the first queries of the mark's schedule."""
    plan = schedule(mark.plan, chat)
    asked = len(plan.questions)
    answers = read_answers(plan.questions, replies)
    triggered, ambient, z, carried = 0.0, None, None, None
    for look in plan.looks:
        if look.queries > len(replies):
            break
        price = -math.log10(look.share)
        if mark.plan.paper:
            triggered, carried = _paper_tail(mark.plan, mark.plan.paper, answers, alpha)
        elif look.queries <= asked:
            tail, read = _triggered_tail(mark, selector_scores(answers[: look.queries]))
            if tail + price < triggered:
                triggered, carried = tail + price, read
        else:
            z = _ambient_z(mark, plan.expected, replies[asked : look.queries])
            ambient = min(ambient or 0.0, stats.normal_tail(z) + price)

    log10_p = min(triggered, ambient or 0.0)
    causes = Counter(filter(None, map(scoring.failure, replies)))
    verdict, reason = Verdict.NOT_DETECTED, None
    if log10_p <= math.log10(alpha):
        verdict = Verdict.DETECTED
    elif reason := _doubt(mark, answers, causes, len(replies), alpha, chat):
        verdict = Verdict.INCONCLUSIVE
    bits = abs(log10_p) * math.log2(10)
    if not mark.plan.paper and triggered > math.log10(alpha):
        carried = None
    # Payloads are cheap to try, so a forger gains their bits on top of a search for keys.
    unforged = min(triggered + (payload.price() if mark.payload else 0), ambient or 0.0)
    return Verification(
        verdict=verdict,
        test=mark.plan.test,
        p_value=10**log10_p,
        log10_p=log10_p,
        alpha=alpha,
        queries=len(replies),
        failures=causes.total(),
        bits=bits,
        beyond_key_search=not mark.plan.paper and -unforged * math.log2(10) >= SEARCH_BITS,
        triggered_log10_p=triggered,
        ambient_log10_p=ambient,
        ambient_z=z,
        paper_test=_paper_test(mark, answers),
        reason=reason,
        payload=carried,
        payload_error=10**triggered if carried and not mark.plan.paper else None,
    )


def _triggered_tail(mark: Mark, scores: dict[int, float]) -> tuple[float, str | None]:
    """The tail of the best-fitting copy, and its payload."""
    own = _subset_tail(mark.subset, scores)
    if not mark.payload:
        return own, None
    # Half of the share goes to the record's own payload, and half to all 2**64 together.
    tails = {mark.payload: own}
    if len(scores) == len(mark.plan.selectors) and (read := mark.code.read(scores)) is not None:
        tails.setdefault(
            f"{read:016x}", _subset_tail(mark.code.encode(read), scores) + payload.price()
        )
    best = min(tails, key=tails.__getitem__)
    return tails[best] + math.log10(2), best


def _subset_tail(subset: frozenset[int], scores: dict[int, float]) -> float:
    # Given how many of the answered selectors are secret, which ones they are is still uniform.
    secret = [place for place, selector in enumerate(scores) if selector in subset]
    return stats.subset_tail(stats.doubled_ranks(list(scores.values())), secret)


def _paper_tail(
    plan: Plan, paper: Paper, answers: Sequence[Answer | None], alpha: float
) -> tuple[float, str | None]:
    """The paper's test on the embedded SPTs together, and each SPT's own as a bit (D.3.2)."""
    spts = dict.fromkeys(probe.spt for probe in plan.probes)
    tails = [stats.rate_tail(*_paper_hits(plan, paper, answers, [spt])) for spt in spts]
    bits = "".join("01"[tail <= math.log10(alpha)] for tail in tails)
    pooled = stats.rate_tail(*_paper_hits(plan, paper, answers, paper.embedded))
    return pooled, bits if len(bits) > 1 else None


def _paper_hits(
    plan: Plan, paper: Paper, answers: Sequence[Answer | None], spts: Sequence[str]
) -> tuple[list[float], list[float]]:
    """Hits with the trigger, and without."""
    given = [each for each in answers if each and each.question.probe.spt in spts]
    recorded = zip(plan.probes, paper.baseline, strict=False)
    normal = [each.hit for each in given if each.question.selector is None]
    normal += [hit for probe, hit in recorded if probe.spt in spts]
    triggered = [each.hit for each in given if each.question.selector is not None]
    return [*map(float, triggered)], [*map(float, normal)]


def _ambient_z(mark: Mark, expected: Sequence[Top], replies: Sequence[Reply]) -> float:
    """r·b / |r|. Replies alone decide r, so under a random key this is exactly standard normal."""
    gains: defaultdict[str, float] = defaultdict(float)
    sightings: defaultdict[str, float] = defaultdict(float)
    for top, reply in zip(expected, replies, strict=False):
        if reply.error is None:
            for token, gain, weight in _gains(dict(top), reply):
                gains[token] += weight * gain
                sightings[token] += weight
    r = {token: gain / (mark.plan.damping + sightings[token]) for token, gain in gains.items()}
    length = math.hypot(*r.values())
    return math.fsum(r[token] * mark.lean(token) for token in r) / length if length else 0.0


def _gains(expected: dict[str, float], reply: Reply) -> list[tuple[str, float, float]]:
    """How much more the suspect favours each token than the unmarked model does, with a weight."""
    seen = {token: logprob for token, logprob in reply.top if token in expected}
    if len(seen) > 1:
        gaps = {token: max(seen[token], -50) - max(expected[token], -50) for token in seen}
        mean = fmean(gaps.values())
        return [(token, min(max(gap - mean, -1), 1), 1) for token, gap in gaps.items()]
    # Text alone tells something only where the suspect leaves the unmarked model's first choice.
    first = max(expected, key=expected.__getitem__)
    if reply.text == first or reply.text not in expected:
        return []
    return [(reply.text, 1, 1), (first, -1, 1)]


def _doubt(
    mark: Mark,
    answers: Sequence[Answer | None],
    causes: Counter[str],
    queries: int,
    alpha: float,
    chat: bool,
) -> str | None:
    """Why finding nothing says nothing here, if that is so."""
    # Counted on the questions alone too, so that the many ambient queries cannot hide failures.
    lost = answers.count(None)
    if lost > _MOST_FAILURES * len(answers) or causes.total() > _MOST_FAILURES * queries:
        commonest = causes.most_common(1)[0][0]
        return f"{causes.total()} of {queries} queries got no answer, most often: {commonest}"
    for look in schedule(mark.plan, chat).looks:
        if look.queries > queries:
            break
        if mark.plan.paper:
            return None
        answered = selector_scores(answers[: look.queries])
        subsets = math.comb(len(answered), len(mark.subset.intersection(answered)))
        if look.queries > len(answers) or subsets * look.share * alpha >= 1:
            return None
    return f"no replies to {queries} queries could reach α = {alpha:g}; allow more, or raise α"


def _paper_test(mark: Mark, answers: Sequence[Answer | None]) -> PaperTest:
    if paper := mark.plan.paper:
        triggered, normal = _paper_hits(mark.plan, paper, answers, paper.embedded)
    else:
        hits = [(each.question.selector, float(each.hit)) for each in answers if each]
        triggered = [hit for selector, hit in hits if selector in mark.subset]
        normal = [hit for selector, hit in hits if selector is None]
    f_trig, f_norm = (100 * fmean(each) if each else None for each in (triggered, normal))
    return PaperTest(f_trig, f_norm, stats.welch_p(triggered, normal))
