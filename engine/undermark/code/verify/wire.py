"""The bodies that OpenAI-compatible servers take and give, in the variants that they really use."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from attrs import evolve, frozen

from undermark.code.suspects import TOP_TOKENS, Query, Reply

_COMMON_TOP_LIMIT = 5
_COMMON_LEAST_TOKENS = 16
_UNKNOWN = re.compile(r"max_completion_tokens|unsupported|not (support|permit)|unknown|unrecogni")
_FILTERED = re.compile(r"content[ _](filter|policy|management)|moderation|flagged", re.IGNORECASE)


@frozen
class Parameters:
    """The optional parts of a request, which shrink to what a server accepts."""

    temperature: float | None
    top: int = TOP_TOKENS
    limit_name: str = "max_tokens"
    least_tokens: int = 1

    def __str__(self) -> str:
        temperature = "its own" if self.temperature is None else "our"
        return f"{self.top} log-probabilities, {temperature} temperature and {self.limit_name}"

    def body(self, query: Query, chat: bool) -> dict[str, Any]:
        message = {"role": "user", "content": query.prompt}
        body: dict[str, Any] = {"messages": [message]} if chat else {"prompt": query.prompt}
        body[self.limit_name] = max(query.max_tokens, self.least_tokens)
        if self.temperature is not None:
            body["temperature"] = self.temperature
        if self.top:
            body |= {"logprobs": True, "top_logprobs": self.top} if chat else {"logprobs": self.top}
        return body

    def without(self, complaint: str) -> "Parameters | None":
        """These parameters without what a server's complaint names, if it names any."""
        complaint = complaint.lower()
        if self.top and re.search(r"log.?prob", complaint):
            numbers = map(int, re.findall(r"\b\d\d?\b", complaint))
            usual = _COMMON_TOP_LIMIT if self.top > _COMMON_TOP_LIMIT else 0
            return evolve(self, top=max((n for n in numbers if 1 < n < self.top), default=usual))
        if self.temperature is not None and "temperature" in complaint:
            return evolve(self, temperature=None)
        if (
            "max_tokens" in complaint
            and self.limit_name == "max_tokens"
            and _UNKNOWN.search(complaint)
        ):
            return evolve(self, limit_name="max_completion_tokens")
        if self.least_tokens == 1 and re.search(r"max_\w*tokens.*(minimum|least|>=)", complaint):
            return evolve(self, least_tokens=_COMMON_LEAST_TOKENS)
        return None

    def guesses(self) -> Iterator["Parameters"]:
        """What to try, best first, on a server that rejects a request without saying why."""
        for limit_name in ("max_tokens", "max_completion_tokens"):
            for temperature in (self.temperature, None):
                for top in (TOP_TOKENS, _COMMON_TOP_LIMIT, 0):
                    if (guess := Parameters(temperature, top, limit_name)) != self:
                        yield guess


def is_filter(complaint: str) -> bool:
    """Whether an error refuses one prompt, and so says nothing about the next."""
    return bool(_FILTERED.search(complaint))


def complaint_in(body: bytes) -> str:
    """What an error's body says, without the copy of the request that some servers attach."""
    document = _decoded(body)
    error = _at(document, "error") or _at(document, "detail") or document
    if isinstance(error, list):
        return "; ".join(f"{_at(each, 'loc', -1)}: {_at(each, 'msg')}" for each in error[:5])
    if isinstance(message := _at(error, "message"), str):
        tags = [tag for name in ("param", "code") if isinstance(tag := error.get(name), str)]
        return f"{message} ({', '.join(tags)})" if tags else message
    return error if isinstance(error, str) else body.decode(errors="replace")


def reply_in(body: bytes, prompt: str) -> Reply | None:
    """The reply or refusal in a body of either API, or None if it holds neither."""
    choice = _at(_decoded(body), "choices", 0)
    text = _at(choice, "text")
    if not isinstance(text, str) and isinstance(message := _at(choice, "message"), dict):
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(each for part in text if isinstance(each := _at(part, "text"), str))
    if _at(choice, "finish_reason") == "content_filter":
        return Reply("", error="stopped by the server's content filter")
    if refusal := _at(choice, "message", "refusal"):
        return Reply("", error=f"refused: {refusal}")
    if not isinstance(text, str):
        return None
    # With an echo, the first token that the server scores may be the prompt's.
    return Reply(text, () if prompt and text.startswith(prompt) else _top(_at(choice, "logprobs")))


def _top(logprobs: Any) -> tuple[tuple[str, float], ...]:
    first = _at(logprobs, "content", 0, "top_logprobs") or _at(logprobs, "top_logprobs", 0)
    if isinstance(first, list):
        pairs = [(_at(each, "token"), _at(each, "logprob")) for each in first]
    else:
        pairs = list(first.items()) if isinstance(first, dict) else []
    top = [
        (token, min(value, 0.0))
        for token, value in pairs
        if isinstance(token, str) and isinstance(value, float) and math.isfinite(value)
    ]
    return tuple(sorted(top, key=lambda pair: -pair[1])[:TOP_TOKENS])


def _decoded(body: bytes) -> Any:
    try:
        # llama.cpp can cut a character in half at the token limit.
        return json.loads(body.decode("utf-8-sig", errors="replace"), parse_int=float)
    except (ValueError, RecursionError):
        return None


def _at(value: Any, *steps: str | int) -> Any:
    """A nested value, or None wherever the document has another shape."""
    for step in steps:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            value = value[step] if isinstance(value, list) and value else None
    return value
