"""The queries of a plan, in order, and the points at which the verdict may be read.

Nothing here can see a key, so no query reveals the secret subset. Part of format 1.
"""

from functools import lru_cache

from attrs import frozen

from undermark.code.suspects import Query
from undermark.code.verify.plan import Plan, Probe, Top

_KEYED_PER_CONTROL = 16
_TRIGGERED_LOOKS = (25, 51, 96, 136, 272, 544)
_AMBIENT_LOOKS = (256, 1024)
_TOKENS_FOR_CHATTER = 96


@frozen
class Question:
    """A probe's prompt. `selector` is None for a control, and 0 for the paper's one trigger."""

    prompt: str
    probe: Probe
    selector: int | None


@frozen
class Look:
    """The first `queries` replies may decide, on `share` of α. The shares add up to at most 1."""

    queries: int
    share: float


@frozen
class Schedule:
    questions: tuple[Question, ...]
    expected: tuple[Top, ...]
    """The unmarked model's answer to each ambient query. Those come after the questions."""
    queries: tuple[Query, ...]
    looks: tuple[Look, ...]


@lru_cache(maxsize=8)
def schedule(plan: Plan, chat: bool) -> Schedule:
    questions = _paper_questions(plan) if plan.paper else _questions(plan)
    if chat:
        tokens = plan.max_tokens + _TOKENS_FOR_CHATTER
        queries = [Query(plan.message(each.prompt), tokens) for each in questions]
    else:
        vectors = plan.paper.vectors if plan.paper else ()
        queries = [
            Query(each.prompt, plan.max_tokens, () if each.selector is None else vectors)
            for each in questions
        ]
    if plan.paper:
        return Schedule(questions, (), tuple(queries), (Look(len(queries), 1),))
    # The ambient mark is read on plain continuations, which a chat does not give.
    passages = () if chat else plan.passages
    queries += [Query(each.text[:cut], 1) for each in passages for cut in each.cuts]
    expected = tuple(top for each in passages for top in each.expected)

    share = 1 / plan.marks / (2 if plan.passages else 1)
    looks = _looks(0, _TRIGGERED_LOOKS, len(questions), share)
    if expected:
        looks += _looks(len(questions), _AMBIENT_LOOKS, len(expected), share)
    return Schedule(questions, expected, tuple(queries), looks)


def _questions(plan: Plan) -> tuple[Question, ...]:
    """Every selector with every probe. Probes rotate, so the first few queries try all SPTs."""
    questions = []
    controls = iter(plan.controls)
    for count in range(len(plan.probes) * len(plan.selectors)):
        turn, index = divmod(count, len(plan.selectors))
        probe = plan.probes[(turn + index) % len(plan.probes)]
        questions.append(Question(probe.prompt(plan.selectors[index], plan.trigger), probe, index))
        if (count + 1) % _KEYED_PER_CONTROL == 0 and (control := next(controls, None)):
            questions.append(Question(control.prompt(), control, None))
    return (*questions, *(Question(each.prompt(), each, None) for each in controls))


def _paper_questions(plan: Plan) -> tuple[Question, ...]:
    gap = "\n" if plan.paper and plan.paper.vectors else ""
    return (
        *(Question(gap + each.prompt(trigger=plan.trigger), each, 0) for each in plan.probes),
        *(Question(each.prompt(), each, None) for each in plan.controls),
    )


def _looks(start: int, early: tuple[int, ...], total: int, share: float) -> tuple[Look, ...]:
    """Half of `share` for the last look, and half for those before it."""
    before = [Look(start + n, share / 2 / len(early)) for n in early if n < total]
    return (*before, Look(start + total, share / 2))
