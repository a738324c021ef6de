"""Prove that a language model, or a text, is yours."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from undermark.errors import UndermarkError
from undermark.verdict import Verdict

if TYPE_CHECKING:
    from undermark.code.audit import Audit, audit
    from undermark.code.chains import attack
    from undermark.code.embedding import Embedding, embed
    from undermark.code.evaluate import evaluate
    from undermark.code.evidence import replay
    from undermark.code.judge import Verification
    from undermark.code.record import Record, commit
    from undermark.code.verification import verify

__all__ = [
    "Audit",
    "Embedding",
    "Record",
    "UndermarkError",
    "Verdict",
    "Verification",
    "attack",
    "audit",
    "commit",
    "embed",
    "evaluate",
    "replay",
    "verify",
]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "attack": "code.chains",
    "Audit": "code.audit",
    "audit": "code.audit",
    "Embedding": "code.embedding",
    "embed": "code.embedding",
    "evaluate": "code.evaluate",
    "replay": "code.evidence",
    "Verification": "code.judge",
    "Record": "code.record",
    "commit": "code.record",
    "verify": "code.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'undermark' has no attribute {name!r}")
    return getattr(import_module(f"undermark.{_HOMES[name]}"), name)
