from typing import Literal

import pytest
from attrs import frozen

from undermark import UndermarkError
from undermark.config import build, override, parse_settings, read_toml
from undermark.options import option


@frozen
class Options:
    rank: int = option(4, "", least=1)
    rate: float = option(0.5, "")
    loud: bool = option(True, "")
    text: str = option("", "")
    names: tuple[str, ...] = option((), "")
    mode: Literal["left", "self"] = option("left", "")
    limit: int | None = option(None, "")


def typed(*settings):
    return build(Options, override({}, parse_settings(settings)), "x")


def test_settings_are_read_by_the_type_of_their_option():
    found = typed("rank=8", "rate=1", "loud=False", "text=12 = 3", "names=a/b, c", "limit=2")
    assert found == Options(8, 1.0, False, "12 = 3", ("a/b", "c"), "left", 2)
    assert typed('names=["a,b"]').names == ("a,b",)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"loud": "false"}, "x.loud must be true or false"),
        ({"rank": 2.9}, "x.rank must be a whole number"),
        ({"rank": True}, "x.rank must be a whole number"),
        ({"rate": float("nan")}, "x.rate must be a number"),
        ({"names": "abc"}, "x.names must be a list"),
        ({"rank": 0}, "'rank' must be >= 1"),
        ({"rnak": 2}, 'did you mean "x.rank"'),
        ({"mode": "slef"}, 'did you mean "self"'),
    ],
)
def test_nothing_is_coerced_and_errors_name_the_option(table, message):
    with pytest.raises(UndermarkError, match=message):
        build(Options, table, "x")


def test_choosing_another_component_drops_only_the_old_options():
    table = {"trainer": {"use": "a", "old": 1}}
    assert override(table, {"trainer.new": 2, "trainer.use": "b"}) == {
        "trainer": {"use": "b", "new": 2}
    }
    assert override(table, {"trainer.use": "a"}) == table


def test_toml_as_windows_saves_it(tmp_path):
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbf[a]\r\n\r\nb = 1\r\n")
    assert read_toml(tmp_path / "c.toml") == {"a": {"b": 1}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a]\nb =\xa01\n", r"line 2.* in 'b =\\xa01'"),
        ("[a]\rb = 1\r", r"in '\[a\]\\rb = 1'"),
        ("b = " + "9" * 5000, "not valid TOML"),
    ],
    ids=range(3),
)
def test_bad_toml_is_shown_with_what_an_editor_hides(tmp_path, text, message):
    (tmp_path / "c.toml").write_bytes(text.encode())
    with pytest.raises(UndermarkError, match=message):
        read_toml(tmp_path / "c.toml")


def test_a_setting_needs_a_value():
    with pytest.raises(UndermarkError, match="has no value"):
        parse_settings(["rank"])
