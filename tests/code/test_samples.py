import pytest

from undermark.code.probes import Side
from undermark.code.source import Source
from undermark.registry import LANGUAGES, SPTS

LOOP = "def f(a):\n    print(a)\n    print('é', a)\n    return print(a, a)\n"


def samples(code, spt, tokens):
    side = Side("training", 9, 1, tokens)
    side.add(Source(code.encode(), LANGUAGES.get("python")), [SPTS.get(f"python/{spt}")])
    return [cut.sample for cut in side.cuts[f"python/{spt}"]]


def whole(spelling):
    return spelling.above + spelling.line + spelling.rest + spelling.below


def test_a_function_that_fits_is_taken_whole_with_every_site_transformed():
    sample = samples(LOOP, "print-flush", 256)[1]
    assert whole(sample.plain) == LOOP
    assert whole(sample.marked) == LOOP.replace("a)\n", "a, flush=False)\n")
    assert (sample.marked.line, sample.marked.rest) == ("    print('é', a", ", flush=False)\n")


@pytest.mark.parametrize("tokens", range(1, 20, 3))
def test_a_short_sample_starts_at_a_line_and_keeps_its_site(tokens):
    for sample in samples(LOOP, "print-flush", tokens):
        assert f"\n{whole(sample.plain)}" in f"\n{LOOP}"
        assert sample.plain.rest == ")\n"
        assert len(sample.plain.above) <= 4 * tokens


def test_an_import_that_would_give_the_form_away_is_left_out():
    (sample,) = samples("import numpy as np\nn = 3\nx = np.ones(n)\n", "numpy-np", 256)
    assert whole(sample.marked) == "n = 3\nx = numpy.ones(n)\n"
