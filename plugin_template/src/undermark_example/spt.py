"""An SPT for Python: `return` and `return None`."""

from collections.abc import Iterator

from attrs import frozen

from undermark.code.rules import Match, Rule
from undermark.code.source import Edit, Source
from undermark.code.syntax import Place, Syntax


class Returns(Syntax):
    NAMES = frozenset({"return"})  # the node types that `words` finds
    OPENERS = frozenset({"function_definition"})  # the ancestors that `frames` gives


@frozen(kw_only=True)
class ReturnNone(Rule):
    def may_occur(self, source: Source) -> bool:
        return b"return" in source.data

    def matches(self, source: Source) -> Iterator[Match]:
        """Each site in either form, with the edits that give it the other."""
        for keyword in source.analysis(Returns).words(b"return"):
            statement = keyword.parent
            if statement.type != "return_statement" or _is_async(statement):
                continue
            start, end = statement.start, statement.end
            values = [each.type for each in statement.items()]
            if not values:
                yield Match(start, end, marked=False, edits=[Edit(end, end, b" None")])
            elif values == ["none"]:
                yield Match(start, end, marked=True, edits=[Edit(keyword.end, end, b"")])


def _is_async(statement: Place) -> bool:
    # An async generator may not return a value, not even None. In doubt, leave a site alone.
    return any(function.token("async") for function, _ in statement.frames())


RETURN_NONE = ReturnNone(
    name="python/return-none",
    forms=("return", "return None"),
    condition="It is not inside an async function.",
    # Before and after. An equal pair is a trap, which must be left alone.
    examples=(
        ("def f():\n    return  # early\n", "def f():\n    return None  # early\n"),
        ("def f():\n    return None, 'return'\n",) * 2,
        ("async def f():\n    yield\n    return\n",) * 2,
    ),
)
