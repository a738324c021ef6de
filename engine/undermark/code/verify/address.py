"""Splits an endpoint's URL from its credentials, and keeps those out of every message."""

import base64
import re
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from attrs import field, frozen

from undermark.errors import UndermarkError

_REDACTED = "[redacted]"
_TELLING_LENGTH = 8  # a shorter key is a placeholder such as EMPTY, and may be a word of a reply
_MESSAGE_LENGTH = 300


@frozen
class Address:
    url: str
    """The API's root, without user, password or query."""
    query: dict[str, str] = field(repr=False)
    authorization: str | None = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def without_secrets(self, text: str) -> str:
        for secret in self.secrets:
            if len(secret) >= _TELLING_LENGTH:
                text = text.replace(secret, _REDACTED)
        return text

    def quotable(self, message: str) -> str:
        """A server's words as one short printable line, without even part of a secret."""
        message = self.without_secrets(message)[: _MESSAGE_LENGTH * 10]
        for secret in self.secrets:
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", _REDACTED, message)
        printable = "".join(each if each.isprintable() else " " for each in message)
        words = [_REDACTED if self._tells(word) else word for word in printable.split()]
        return " ".join(words)[:_MESSAGE_LENGTH]

    def _tells(self, word: str) -> bool:
        """Servers echo keys cut short, or with their middle starred out."""
        starts = range(len(word) - _TELLING_LENGTH + 1)
        pieces = [word[start : start + _TELLING_LENGTH] for start in starts]
        return any("***" in word or any(map(each.__contains__, pieces)) for each in self.secrets)


def parse_address(url: str, key: str) -> Address:
    """A bare host stands for its `/v1`. A user and password in the URL win over the key."""
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise UndermarkError("OPENAI_API_KEY holds a character that no key has; set it again")
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    # An @ after the host means a password with a bare / ? or # in it.
    if not valid or re.search(r"\s|(?<!/)@", parts.path + parts.fragment) or " " in parts.netloc:
        # The URL is not quoted: where its password lies is just what could not be told.
        raise UndermarkError("the endpoint's URL is not valid; write it as https://host:port/v1")

    query = dict(parse_qsl(parts.query))
    secrets = {key, *(value for value in query.values() if len(value) >= _TELLING_LENGTH)}
    authorization = f"Bearer {key}" if key else None
    if parts.username or parts.password:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        secrets |= {password or user, token}
        authorization = f"Basic {token}"
    secrets |= {quote(secret, safe="") for secret in secrets}

    path = re.sub(r"(/chat)?/completions$", "", parts.path.rstrip("/")) if parts.path[1:] else "/v1"
    root = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
    return Address(root, query, authorization, tuple(sorted(secrets - {""}, key=len, reverse=True)))
