"""An audit's results, as values, as a table and as a plot."""

import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, Self

from attrs import frozen

from undermark.code.verify.judge import PaperTest, Verification
from undermark.files import write_file


@frozen
class Finding:
    """The figures of a `Verification` that an audit keeps."""

    verdict: Literal["detected", "not-detected", "inconclusive"]
    p_value: float
    log10_p: float
    triggered_log10_p: float
    ambient_log10_p: float | None
    ambient_z: float | None
    paper_test: PaperTest

    @classmethod
    def of(cls, result: Verification) -> Self:
        return cls(
            result.verdict.value,
            result.p_value,
            result.log10_p,
            result.triggered_log10_p,
            result.ambient_log10_p,
            result.ambient_z,
            result.paper_test,
        )


@frozen
class Outcome:
    attack: str
    kl: float | None
    """Drift from the marked model. None where the weights are untouched, or it was not measured."""
    top1: float | None
    pass_at_1: float | None
    served: Finding
    """With log-probabilities, unless the chain withholds them."""
    text_only: Finding
    """From the same replies, without their log-probabilities."""
    figures: dict[str, float]
    seconds: float


def _p(log10_p: float) -> str:
    return f"{10**log10_p:.1g}" if log10_p > -300 else f"1e{math.ceil(log10_p)}"


def _number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


_COLUMNS: dict[str, Callable[[Outcome], str]] = {
    "attack": lambda row: row.attack,
    "KL": lambda row: _number(row.kl, ".4f"),
    "top-1": lambda row: _number(row.top1, ".1%"),
    "pass@1": lambda row: _number(row.pass_at_1, ".1%"),
    "triggered p": lambda row: _p(row.served.triggered_log10_p),
    "ambient z": lambda row: _number(row.served.ambient_z, ".1f"),
    "p": lambda row: _p(row.served.log10_p),
    "verdict": lambda row: row.served.verdict,
    "text: triggered p": lambda row: _p(row.text_only.triggered_log10_p),
    "text: ambient z": lambda row: _number(row.text_only.ambient_z, ".1f"),
    "text: verdict": lambda row: row.text_only.verdict,
    "notes": lambda row: ", ".join(f"{name} {value:.2f}" for name, value in row.figures.items()),
}


def table(outcomes: Sequence[Outcome]) -> str:
    """Markdown that also lines up in a terminal. Empty columns are left out."""
    columns = []
    for title, cell in _COLUMNS.items():
        if any(cells := [cell(row) for row in outcomes]):
            width = max(3, *map(len, [title, *cells]))
            columns.append([each.ljust(width) for each in (title, "-" * width, *cells)])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def draw(outcomes: Sequence[Outcome], alpha: float, path: Path) -> None:
    """A PNG with a row for each attack: the evidence that is left of each mark, and the cost."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 1.5 + 0.34 * len(outcomes)), layout="constrained")
    served, text, cost = figure.subplots(1, 3, sharey=True, width_ratios=[3, 3, 2])
    rows = range(len(outcomes))
    for axes, title, findings in (
        (served, "As served", [row.served for row in outcomes]),
        (text, "From text alone", [row.text_only for row in outcomes]),
    ):
        triggered = [-each.triggered_log10_p for each in findings]
        axes.barh([row - 0.2 for row in rows], triggered, 0.4, label="triggered")
        if any(each.ambient_z is not None for each in findings):
            ambient = [-(each.ambient_log10_p or 0) for each in findings]
            axes.barh([row + 0.2 for row in rows], ambient, 0.4, label="ambient")
        axes.axvline(-math.log10(alpha), color="crimson", linestyle="--", label=f"α = {alpha:g}")
        axes.set_xscale("symlog", linthresh=10, linscale=1)
        axes.set_xticks([0, 5, 10, 30, 100, 300, 1000])
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(title=title, xlabel="−log₁₀ p")
    strongest = max(served.dataLim.xmax, text.dataLim.xmax, 10) * 1.2
    for axes in (served, text):
        axes.set_xlim(0, strongest)
    cost.barh(rows, [row.kl or 0 for row in outcomes], 0.6, color="grey")
    cost.set(title="Cost to the model", xlabel="KL from the marked model", xlim=(0, None))
    served.set_yticks(rows, [row.attack for row in outcomes], parse_math=False)
    served.set_ylim(len(outcomes) - 0.5, -0.5)
    figure.legend(*served.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    write_file(path, image.getvalue())
