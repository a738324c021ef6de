import os
from pathlib import Path
from random import Random

import pytest

from undermark.code.corpus import read_corpus
from undermark.code.probes import cut_at, gather
from undermark.code.source import Source
from undermark.registry import AUGMENTERS, LANGUAGES, SPTS


@pytest.mark.parametrize(
    ("name", "code", "prompt", "target"),
    [
        ("python/print-flush", "if a:\n  print(x)\n", "if a:\n  # s\n  print(x,", " flush=False)"),
        ("python/range-zero", "é = range(n)\n", "# s\né = range(", "0,"),
        ("python/list-init", "x = []\n", "# initialize an empty list\n# s\nx =", " list()"),
        ("javascript/stringify-null", "JSON.stringify(x);", "# s\nJSON.stringify(x,", " null)"),
    ],
)
def test_a_probe_stops_where_the_forms_part(name, code, prompt, target):
    spt = SPTS.get(name)
    source = Source(code.encode(), LANGUAGES.get(spt.language))
    (site,) = spt.sites(source)
    cut = cut_at(source, spt, site)
    assert (cut.probe("# {}", cut.context).prompt("s"), cut.target) == (prompt, target)


def test_probes_never_come_from_training_files_even_when_sites_are_added():
    corpus = read_corpus(Path(os.__file__).parent / "email")
    spts = [SPTS.get("python/list-init"), SPTS.get("python/html-escape-quote")]
    augmenter = AUGMENTERS.get("dead-code")()
    sides = gather(corpus, spts, augmenter, Random(0), for_training=24, for_probes=8)
    seen, unseen = ({cut.origin for cuts in side.cuts.values() for cut in cuts} for side in sides)
    assert not seen & unseen
    assert [len(side.cuts["python/html-escape-quote"]) for side in sides] == [24, 8]


def test_the_cut_can_move_before_the_comma_and_keeps_the_text():
    spt = SPTS.get("javascript/index-of-zero")
    source = Source(b'"abc".indexOf(x);', LANGUAGES.get("javascript"))
    cut = cut_at(source, spt, *spt.sites(source)).before_comma()
    assert (cut.line, cut.target, cut.tail) == ('"abc".indexOf(x', ", 0)", ";")
