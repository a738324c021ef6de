"""One row of the table. Its inputs lie in the current folder, and it writes under `out`."""

from collections.abc import Callable
from typing import NamedTuple


class Job(NamedTuple):
    size: str
    line: str
    """What follows `undermark`."""
    call: Callable[[], object] | None
    """The same from Python. Where there is no one call for it, the command runs in process."""
    baseline: Callable[[], object]
    baseline_scale: float = 1
    """For a baseline so slow that it gets only a part of the input."""
