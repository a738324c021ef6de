import pytest

from undermark.code.rewriting import rewrite_all
from undermark.code.rules import format_rules, known_spts, load_rules
from undermark.code.source import Edit, Source, apply_edits
from undermark.errors import UndermarkError
from undermark.registry import LANGUAGES, SPTS
from undermark.testing import check_spt

GOLDEN = """version = 1

[[spt]]
name = "python/sum-start"
kind = "keyword-default"
functions = ["builtins.sum"]
keyword = "start"
position = 1
value = "0"
forms = ["sum(x)", "sum(x, start=0)"]
examples = [["sum(a)", "sum(a, start=0)"], ["sum(a, 1)", "sum(a, 1)"]]
"""


@pytest.fixture
def rules(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "rules.toml").write_bytes(text.encode(encoding))
        return tmp_path / "rules.toml"

    return write


def test_a_version_1_file_loads_as_windows_saves_it(rules):
    (spt,) = load_rules(rules(GOLDEN.replace("\n", "\r\n"), "utf-8-sig"))
    check_spt(spt)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "upgrade"),
        ("keyword-default", "keyword-defualt", 'did you mean "keyword-default"'),
        ("position", "positon", r"spt\[0\].position"),
        ('value = "0"', 'value = "launch()"', "one Python literal"),
        ('value = "0"', 'value = "0, 1"', "one Python literal"),
        ('keyword = "start"', 'keyword = "a b"', "keyword must be a name"),
        ("builtins.sum", "sum", "builtins.print"),
        ("python/sum-start", "sum-start", "language/name"),
        ("python/sum-start", "pyton/sum-start", 'did you mean "python"'),
        ("sum-start", "print-flush", "already an SPT"),
        ("version = 1", GOLDEN, "two rows"),
        (GOLDEN, "", "no .*rows"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(rules, old, new, message):
    with pytest.raises(UndermarkError, match=f"rules.toml: .*{message}"):
        known_spts([rules(GOLDEN.replace(old, new))])


def test_numpy_gives_over_a_thousand_rules_that_pass_their_checks(rules):
    spts = load_rules(rules(format_rules(LANGUAGES.get("python").mine("numpy"))))
    names = {spt.name for spt in spts}
    assert len(names) > 1000
    assert "python/numpy.sum-axis" in names
    assert "python/numpy.sum-keepdims" not in names
    for spt in spts[::20]:
        check_spt(spt)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"sum(a, start=0)"]', '"sum(a, start=1)"]', "marking gives"),
        ('["sum(a, 1)", "sum(a, 1)"]', '["sum(a,start=0)", "sum(a,start=0)"]', "reversing gives"),
        ('["sum(a, 1)", "sum(a, 1)"]', '["sum(", "sum("]', "does not parse"),
        ('["sum(a)", "sum(a, start=0)"], ', "", "needs an example"),
        ("examples", 'templates = ["_v1 = 1"]\nexamples', "template 1 has no plain site"),
    ],
)
def test_check_spt_reports_each_kind_of_fault(rules, old, new, fault):
    (spt,) = load_rules(rules(GOLDEN.replace(old, new)))
    with pytest.raises(AssertionError, match=fault):
        check_spt(spt)


def test_overlapping_edits_are_refused():
    assert apply_edits(b"ab", [Edit(1, 2, b"c"), Edit(1, 1, b"-"), Edit(1, 1, b"-")]) == b"a-c"
    with pytest.raises(ValueError, match="overlap"):
        apply_edits(b"abc", [Edit(0, 2, b""), Edit(1, 3, b"")])


@pytest.mark.parametrize("step", [1, -1])
def test_a_rewrite_that_needs_an_import_survives_its_renaming(step):
    source = Source(b"import numpy as np\nabs(np.ones(2))", LANGUAGES.get("python"))
    spts = [SPTS.get("python/numpy-np"), SPTS.get("python/numpy-funcs")][::step]
    assert rewrite_all(source, spts).data == b"import numpy\nnumpy.abs(numpy.ones(2))"


def test_code_nested_past_the_limit_is_named_and_left_alone(caplog):
    source = Source(b"range(1)" + b" + range(1)" * 3000, LANGUAGES.get("python"), "deep.py")
    assert rewrite_all(source, [SPTS.get("python/range-zero")]).data == source.data
    assert "deep.py: code nested over" in caplog.text
