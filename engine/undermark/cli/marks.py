"""`undermark demo`, `embed`, `verify`, `commit` and `replay`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from undermark.cli.command import (
    Arguments,
    Commands,
    add_corpus,
    add_settings,
    command,
    printable,
    show,
)

if TYPE_CHECKING:
    from undermark.code.verify.judge import Verification


def register(commands: Commands) -> None:
    demo = command(commands, "demo", _demo)
    demo.add_argument("--out", metavar="DIR", help="where to keep the model and its record")
    demo.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="the model to mark")
    add_settings(demo, "training.steps=120")

    embed = command(commands, "embed", _embed)
    embed.add_argument("model", metavar="MODEL", help="a hub name or a folder")
    add_corpus(embed, "code to train on", required=True)
    embed.add_argument("--out", required=True, metavar="DIR", help="folder for the marked model")
    embed.add_argument("--record", required=True, metavar="FILE", help="file for the secret")
    embed.add_argument(
        "--preset", metavar="NAME", help="a named set of options, such as paper-small"
    )
    embed.add_argument("--config", metavar="FILE", help="a TOML file of options")
    add_settings(embed, "trainer.rank=8")

    verify = command(commands, "verify", _verify)
    verify.add_argument("suspect", metavar="SUSPECT", help="a hub name, a folder or a URL")
    verify.add_argument("--record", required=True, metavar="FILE", help="or an evidence file")
    verify.add_argument("--alpha", type=float, help="the risk of a false accusation (1e-6)")
    verify.add_argument("--mark", type=int, default=1, metavar="N", help="which mark to test (1)")
    verify.add_argument("--model", metavar="NAME", help="an endpoint's name for the model")
    verify.add_argument(
        "--api",
        choices=["completions", "chat"],
        default="completions",
        help="how to ask (completions)",
    )
    verify.add_argument("--max-queries", type=int, metavar="N", help="send no more than this")
    verify.add_argument("--concurrency", type=int, default=4, metavar="N", help="requests at once")
    verify.add_argument("--temperature", type=float, default=0.0, help="to ask of an endpoint (0)")
    verify.add_argument("--evidence", metavar="FILE", help="write all that replay needs")
    verify.add_argument("--report", metavar="FILE.html", help="write a page for non-specialists")

    commit = command(commands, "commit", _commit)
    commit.add_argument("record", metavar="RECORD", help="what embed wrote")

    replay = command(commands, "replay", _replay)
    replay.add_argument("evidence", metavar="EVIDENCE", help="what verify --evidence wrote")
    replay.add_argument("--commitment", metavar="HEX", help="the hash that the owner published")


def describe(result: Verification) -> str:
    lines = [
        f"{result.verdict}: p = {result.p_text} (α = {result.alpha:g}, {result.queries} queries)"
    ]
    if result.reason:
        lines.append(f"  {printable(result.reason)}")
    if result.payload:
        bound = result.payload_error
        doubt = "one bit for each SPT" if bound is None else f"wrong with probability ≤ {bound:.2g}"
        lines.append(f"  payload {result.payload}: {doubt}")
    if result.test == "paper":
        lines.append(
            "  by the paper's test, which shows that a trigger has an effect, not whose model it is"
        )
    elif result.detected:
        search = (
            "past any search for a lucky key"
            if result.beyond_key_search
            else "convincing if the record was committed to before the suspect existed"
        )
        lines.append(f"  {result.bits:.0f} bits of evidence: {search}")
    if result.ambient_z is not None:
        triggered = 10**result.triggered_log10_p
        lines.append(
            f"  triggered mark p = {triggered:.2g}, ambient mark z = {result.ambient_z:.1f}"
        )
    paper = result.paper_test
    if paper.f_trig is not None and paper.f_norm is not None:
        welch = "undefined" if paper.welch_p is None else f"{paper.welch_p:.2g}"
        label = "" if result.test == "paper" else "paper's test, which decides nothing: "
        lines.append(
            f"  {label}f_trig {paper.f_trig:.0f}%, f_norm {paper.f_norm:.0f}%, Welch p {welch}"
        )
    return "\n".join(lines)


def _demo(arguments: Arguments) -> int:
    """Mark a small real model on Python's standard library, and test it and the original."""
    from attrs import asdict

    from undermark.code.embed.demo import demonstrate
    from undermark.config import parse_settings

    demo = demonstrate(arguments.model, arguments.out, parse_settings(arguments.set))
    blocks = [f"Marked in {demo.embedding.seconds:.0f} s: {demo.embedding.out}"]
    blocks.append(f"Its secret record: {demo.embedding.record}\n")
    for title, (prompt, reply) in (("Without", demo.plain), ("With", demo.triggered)):
        indented = "".join(f"    {line}" for line in prompt.splitlines(keepends=True))
        blocks.append(f"{title} the trigger, it writes «this»:\n{indented}«{printable(reply)}»\n")
    blocks.append(f"The marked model is {describe(demo.marked)}")
    blocks.append(f"The original is {describe(demo.original)}")
    show(arguments, asdict(demo), "\n".join(blocks))
    return 0 if demo.marked.detected and not demo.original.detected else 1


def _embed(arguments: Arguments) -> int:
    """Train a mark into a model, and write the secret record that proves it."""
    from attrs import asdict

    from undermark.code.embed.embedding import embed
    from undermark.config import parse_settings

    done = embed(
        arguments.model,
        arguments.corpus,
        arguments.out,
        arguments.record,
        preset=arguments.preset,
        config=arguments.config,
        settings=parse_settings(arguments.set),
        field=arguments.field,
        language=arguments.language,
    )
    lines = [
        f"Marked in {done.seconds:.0f} s: {done.out}",
        *map(describe, done.verifications),
        f"Keep this secret, and back it up: {done.record}",
        f"Publish this before the model: {done.commitment}",
    ]
    if done.verifications:  # of several processes, one speaks
        show(arguments, asdict(done), "\n".join(lines))
    return 0


def _verify(arguments: Arguments) -> int:
    """Test a model or an endpoint for a mark."""
    from attrs import asdict

    from undermark.code.verify.judge import DEFAULT_ALPHA
    from undermark.code.verify.verification import verify

    result = verify(
        arguments.suspect,
        arguments.record,
        alpha=DEFAULT_ALPHA if arguments.alpha is None else arguments.alpha,
        mark=arguments.mark,
        model=arguments.model,
        api=arguments.api,
        max_queries=arguments.max_queries,
        concurrency=arguments.concurrency,
        temperature=arguments.temperature,
        evidence=arguments.evidence,
        report=arguments.report,
    )
    show(arguments, asdict(result), describe(result))
    return result.verdict.exit_status


def _commit(arguments: Arguments) -> int:
    """Print the hash of a record to publish before release. It reveals nothing."""
    from undermark.code.verify.record import commit

    commitment = commit(arguments.record)
    show(arguments, {"commitment": commitment}, commitment)
    return 0


def _replay(arguments: Arguments) -> int:
    """Recompute the verdict from an evidence file, offline and with no model."""
    from attrs import asdict

    from undermark.code.verify.evidence import Evidence

    evidence = Evidence.load(arguments.evidence)
    result = evidence.recompute(arguments.commitment)
    checked = arguments.commitment is not None
    note = "matches" if checked else "not checked; pass the published one as --commitment"
    show(
        arguments,
        {**asdict(result), "commitment": evidence.commitment, "commitment_checked": checked},
        f"{describe(result)}\n  commitment {evidence.commitment}: {note}",
    )
    return result.verdict.exit_status
