"""The `undermark` command. Each module here adds commands, and imports its work only to run it."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence

from undermark.cli import attacks, evaluate, marks, plugins, spt, text
from undermark.errors import UndermarkError

BAD_INPUT = 2


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="undermark",
        description="Prove that a language model, or a text, is yours.",
        epilog="Exit status: 0 done or detected, 1 not detected, 2 bad input, 3 inconclusive.",
    )
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (marks, evaluate, attacks, spt, text, plugins):
        module.register(commands)
    return root


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    log = logging.getLogger("undermark")
    handler, level = logging.StreamHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # So that a polite kill cleans up partial outputs, as Ctrl-C does.
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UndermarkError, OSError) as error:
        log.error("undermark: %s", error)
        return BAD_INPUT
    except KeyboardInterrupt:
        log.error("undermark: interrupted")
        return 130
    except Exception:
        # Python's own status for a crash is 1, which scripts would read as "not detected".
        log.exception("undermark: internal error; please report it")
        return 70
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        log.removeHandler(handler)
        log.setLevel(level)
