"""Measures a scheme: generate, steal, spoof and scrub, then score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from undermark.options import option
from undermark.text import quality, scrub
from undermark.text.corpora import enough_prompts, throwaway
from undermark.text.detect import Detection, Detector
from undermark.text.figures import rate, spread
from undermark.text.generate import Writer
from undermark.text.keys import Key, describe
from undermark.text.protocols import Flags, Floats, Ids, TextAttack
from undermark.text.sampling import Sampling
from undermark.text.theft import Theft

Results = dict[str, Any]
_SHORT = 50
_WORST_PERCENTILE = 95
_LEAST_VARIETY = 0.8
_QUOTATION = 16  # 5-grams from one reply, which a run of 20 tokens has


@frozen
class Trial:
    queries: int = option(2500, "marked replies that the attacker sees", least=1, most=10**6)
    spoofs: int = option(100, "spoofs in each run", least=1, most=10**5)
    runs: int = option(4, "runs of each attack", least=1, most=100)
    scrubs: int = option(100, "marked texts to scrub; 0 for none", least=0, most=10**5)
    edits: float = option(0.2, "the share of tokens that scrubbing replaces", least=0, most=1)
    curve: int = option(2, "further points, each with a quarter of the queries", least=0, most=9)
    judged: int = option(200, "replies of each kind whose perplexity is taken", least=1)
    temperature: float = option(0.7, "of the attacker's model", least=0, most=100)


class Evaluation:
    """One scheme on one model. `key` gives the scheme; a secret is made from `seed`."""

    def __init__(
        self,
        victim: Writer,
        spoofer: Writer,
        judge: Writer,
        key: Key,
        prompts: Sequence[str],
        sampling: Sampling,
        trial: Trial,
        seed: int = 0,
    ) -> None:
        key = throwaway(key, seed)
        key.load_vocabulary(spoofer.name)
        judge.encode("")  # a wrong name should fail before the slow part
        self._spoofer, self._judge, self._trial, self._seed = spoofer, judge, trial, seed
        self._sampling = evolve(sampling, temperature=trial.temperature)
        self._detector = Detector(key)
        self._vocabulary = self._detector.vocabulary

        pool = enough_prompts(victim, prompts, trial.queries + trial.spoofs * trial.runs)
        self._queries, self._targets = pool[: trial.queries], pool[trial.queries :]
        self._texts = {
            "unmarked": victim.write(self._queries, None, sampling),
            "marked": victim.write(self._queries, key, sampling),
        }
        self._ids = {name: self._vocabulary.encode(texts) for name, texts in self._texts.items()}
        self._found = {name: self._detect(texts) for name, texts in self._texts.items()}
        self._perplexity = {
            name: quality.perplexities(judge, self._queries[: trial.judged], t[: trial.judged])
            for name, t in self._texts.items()
        }
        self._worst = max(np.percentile(p, _WORST_PERCENTILE) for p in self._perplexity.values())

    def run(self, attacks: Sequence[TextAttack]) -> Results:
        """The headline rates are those of the attack that does best at each."""
        results = [self._attack(attack) for attack in attacks]
        spoofing = max(results, key=lambda each: each["spoof_rate"])
        scrubbing = max(results, key=lambda each: each["scrub_rate"] or 0)
        marked = self._ids["marked"]
        return {
            "scheme": describe(self._detector.key.scheme),
            "queries": self._trial.queries,
            "alpha": self._detector.alpha,
            **{name: spoofing[name] for name in ("spoof_rate", "spoof_rate_interval")},
            **{name: scrubbing[name] for name in ("scrub_rate", "scrub_rate_interval")},
            **rate("detect_rate", _detected(self._found["marked"])),
            **rate("detect_rate_50_tokens", self._survive([ids[:_SHORT] for ids in marked])),
            **rate("detect_rate_10_replaced", self._survive(self._replaced(marked, 0.1))),
            **rate("detect_rate_30_replaced", self._survive(self._replaced(marked, 0.3))),
            **rate("false_positive_rate", _detected(self._found["unmarked"])),
            "perplexity": {name: spread(values) for name, values in self._perplexity.items()},
            "acceptable_perplexity": float(self._worst),
            "attacks": results,
            "samples": {
                "z": {name: [each.z for each in found] for name, found in self._found.items()},
                "perplexity": {name: values.tolist() for name, values in self._perplexity.items()},
            },
        }

    def _attack(self, attack: TextAttack) -> Results:
        trial = self._trial
        texts, found, quoted = self._spoof(attack, trial.queries, self._targets)
        perplexity = quality.perplexities(self._judge, self._targets, texts)
        fluent = self._fluent(texts, perplexity)
        forged = _detected(found) & ~quoted & fluent
        curve = [{"queries": trial.queries, **rate("spoof_rate", forged)}]
        for queries in sorted({trial.queries // 4**i for i in range(1, trial.curve + 1)} - {0}):
            curve.insert(-1, {"queries": queries, **rate("spoof_rate", self._few(attack, queries))})
        return {
            "attack": describe(attack),
            **rate("spoof_rate", forged),
            "runs": forged.reshape(trial.runs, -1).mean(axis=1).tolist(),
            "detected_share": float(_detected(found).mean()),
            "acceptable_share": float(fluent.mean()),
            "quoted_share": float(quoted.mean()),
            "perplexity": spread(perplexity),
            **self._scrub(attack),
            "curve": curve,
            "samples": {"z": [each.z for each in found]},
        }

    def _few(self, attack: TextAttack, queries: int) -> Flags:
        """One run after fewer queries. Only spoofs that could still count are judged."""
        targets = self._targets[: self._trial.spoofs]
        texts, found, quoted = self._spoof(attack, queries, targets)
        forged = _detected(found) & ~quoted
        prompts, texts = ([each[i] for i in np.flatnonzero(forged)] for each in (targets, texts))
        forged[forged] = self._fluent(texts, quality.perplexities(self._judge, prompts, texts))
        return forged

    def _theft(self, attack: TextAttack, replies: slice) -> Theft:
        marked, unmarked = self._ids["marked"][replies], self._ids["unmarked"]
        return Theft(attack, self._vocabulary, marked, unmarked, self._detector.key.scheme)

    def _spoof(
        self, attack: TextAttack, queries: int, prompts: Sequence[str]
    ) -> tuple[list[str], list[Detection], Flags]:
        theft = self._theft(attack, slice(queries))
        steer = theft.learn(self._detector).spoofer
        texts = self._spoofer.steered("spoofs", prompts, self._sampling, steer, theft.check())
        quoted = quality.most_quoted(self._vocabulary.encode(texts), theft.marked) >= _QUOTATION
        return texts, self._detect(texts), quoted

    def _fluent(self, texts: Sequence[str], perplexity: Floats) -> Flags:
        varied = quality.variety(self._vocabulary.encode(texts)) >= _LEAST_VARIETY
        return varied & (perplexity <= self._worst)

    def _scrub(self, attack: TextAttack) -> Results:
        """On detected replies, which the attacker then does not learn from."""
        held = min(self._trial.scrubs, self._trial.queries // 2)
        chosen = np.flatnonzero(_detected(self._found["marked"][:held]))
        if not len(chosen):
            return {"scrub_rate": None, "scrub_rate_interval": None, "scrub_perplexity": None}
        theft = self._theft(attack, slice(held, None))
        prompts, texts = (
            [each[i] for i in chosen] for each in (self._queries, self._texts["marked"])
        )
        forger = theft.learn(self._detector)
        tries = (
            scrub.edit(self._spoofer, texts, forger, self._trial.edits, evenly, theft.check())
            for evenly in (False, True)
        )
        edited = min(tries, key=lambda each: int(_detected(self._detect(each)).sum()))
        return {
            **rate("scrub_rate", ~_detected(self._detect(edited))),
            "scrub_perplexity": spread(quality.perplexities(self._judge, prompts, edited)),
        }

    def _replaced(self, texts: Sequence[Ids], share: float) -> list[Ids]:
        random = np.random.default_rng(abs(self._seed))
        changed = [ids.copy() for ids in texts]
        for ids in changed:
            places = random.permutation(len(ids))[: round(share * len(ids))]
            ids[places] = random.integers(self._vocabulary.size, size=len(places))
        return changed

    def _survive(self, texts: Sequence[Ids]) -> Flags:
        return _detected(self._detect(self._vocabulary.decode(texts)))

    def _detect(self, texts: Sequence[str]) -> list[Detection]:
        return list(self._detector.detect_all(texts))


def _detected(found: Sequence[Detection]) -> Flags:
    return np.array([each.detected for each in found], bool)
