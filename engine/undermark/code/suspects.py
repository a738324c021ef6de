"""A suspect completes prompts, and knows nothing of marks."""

from collections.abc import Sequence
from typing import Protocol

from attrs import frozen

TOP_TOKENS = 20


@frozen
class Query:
    prompt: str
    max_tokens: int
    vectors: tuple[tuple[float, ...], ...] = ()
    """Input embeddings that go before the prompt. Only a local model can take them."""


@frozen
class Reply:
    """What came back, untouched."""

    text: str
    top: tuple[tuple[str, float], ...] = ()
    """The likeliest first tokens and their finite log-probabilities, if the suspect tells."""
    error: str | None = None
    """Why there is no answer: a failure or a refusal."""


class Suspect(Protocol):
    @property
    def name(self) -> str:
        """For reports and evidence, so it holds no credentials."""

    @property
    def chat(self) -> bool:
        """Whether it takes each prompt as a user's message, not as text to continue."""

    @property
    def metered(self) -> bool:
        """Whether queries cost, so that a test should stop as soon as it can."""

    def complete(self, queries: Sequence[Query]) -> list[Reply]:
        """One reply for each query, in order. A query that fails gives a reply with `error`."""
