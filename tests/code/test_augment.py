from random import Random

import pytest

from undermark import UndermarkError
from undermark.code.augment import augment, augment_to_rate
from undermark.code.source import Source
from undermark.registry import AUGMENTERS, LANGUAGES, SPTS

BARE, WITH_SITE, BROKEN = b"def f(x):\n    return x\n", b"def f(x):\n    print(x)\n", b"def (\n"


def counts(function, texts, goal):
    spt = SPTS.get("python/print-flush")
    sources = [Source(text, LANGUAGES.get("python"), f"{n}.py") for n, text in enumerate(texts)]
    grown = list(function(sources, spt, AUGMENTERS.get("dead-code")(), goal, Random(0)))
    assert [each.origin for each in grown] == [each.origin for each in sources]
    return [len(list(spt.sites(each))) for each in grown]


def test_sites_go_first_to_sources_that_have_none():
    assert counts(augment, [WITH_SITE, BARE, WITH_SITE, BARE], 4) == [1, 1, 1, 1]


def test_a_count_above_the_number_of_sources_is_spread_over_those_that_fit():
    assert counts(augment, [BARE, BROKEN, BARE], 6) == [3, 0, 3]


def test_a_corpus_too_large_to_keep_its_trees_gets_the_same_sites(monkeypatch):
    monkeypatch.setattr("undermark.code.augment._MOST_BYTES_WITH_TREES", 0)
    assert counts(augment, [BARE, BROKEN, WITH_SITE], 5) == [2, 0, 3]


def test_a_corpus_with_enough_sites_is_left_alone():
    assert counts(augment, [WITH_SITE, WITH_SITE, BARE], 1) == [1, 1, 0]


def test_the_total_stays_short_when_nothing_fits():
    assert counts(augment, [BROKEN], 5) == [0]


def test_a_rate_counts_sources_and_includes_natural_sites():
    found = counts(augment_to_rate, [WITH_SITE + WITH_SITE] + [BARE] * 99, 0.07)
    assert sorted(found) == [0] * 93 + [1] * 6 + [2]


def test_a_rate_above_one_is_refused():
    with pytest.raises(UndermarkError, match="between 0 and 1"):
        counts(augment_to_rate, [BARE], 2.5)
