"""Prove that a language model, or a text, is yours."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from undermark.errors import UndermarkError
from undermark.verdict import Verdict

if TYPE_CHECKING:
    from undermark.code.audit.auditing import Audit, audit
    from undermark.code.audit.chains import attack
    from undermark.code.embed.embedding import Embedding, embed
    from undermark.code.evaluate import evaluate
    from undermark.code.verify.evidence import replay
    from undermark.code.verify.judge import Verification
    from undermark.code.verify.record import Record, commit
    from undermark.code.verify.verification import verify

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
    "attack": "code.audit.chains",
    "Audit": "code.audit.auditing",
    "audit": "code.audit.auditing",
    "Embedding": "code.embed.embedding",
    "embed": "code.embed.embedding",
    "evaluate": "code.evaluate",
    "replay": "code.verify.evidence",
    "Verification": "code.verify.judge",
    "Record": "code.verify.record",
    "commit": "code.verify.record",
    "verify": "code.verify.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'undermark' has no attribute {name!r}")
    return getattr(import_module(f"undermark.{_HOMES[name]}"), name)
