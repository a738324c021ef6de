"""Prove that a language model, or a text, is yours."""

from undermark.errors import UndermarkError

__all__ = ["UndermarkError"]
