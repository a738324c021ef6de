"""The key of a text mark: a secret, a scheme with all its options, and a tokenizer."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import attrs

from undermark import config
from undermark.errors import UndermarkError
from undermark.files import PathLike, damaged, read_document, write_document
from undermark.registry import SCHEMES, Component, configure
from undermark.text.greenlists import GreenLists
from undermark.text.protocols import ForeignScheme, TextScheme
from undermark.text.vocabulary import Vocabulary

KIND, VERSION = "text-key", 1
SECRET_BYTES = 32


def defaults() -> config.Table:
    return config.read_toml(Path(__file__).with_name("defaults.toml"))


def chosen(section: str, name: str | None, settings: Mapping[str, Any]) -> config.Table:
    """The config table for a component: the one named or the default, with dotted settings."""
    tables = config.override({section: {"use": name} if name else defaults()[section]}, settings)
    for setting in settings:
        if not setting.startswith(f"{section}."):
            raise UndermarkError(f'unknown setting "{setting}"; write {section}.OPTION=VALUE')
    return dict(tables[section])


def describe(component: Component) -> config.Table:
    """The config table that builds a component again, whatever its defaults become."""
    options = attrs.asdict(component, filter=lambda field, _: field.init)  # type: ignore[arg-type]
    return {"use": component.name, **options}


def digest(value: Any) -> str:
    """A short name for JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@attrs.frozen
class _Stored:
    secret: str
    scheme: dict[str, Any]
    tokenizer: str
    vocabulary: str


@attrs.frozen
class Key:
    secret: bytes = attrs.field(repr=False, validator=attrs.validators.min_len(16))
    scheme: TextScheme
    tokenizer: str
    """A hub name or a folder."""
    vocabulary: str
    """The tokenizer's fingerprint."""

    @classmethod
    def new(cls, tokenizer: PathLike, scheme: str | None = None, **options: Any) -> Self:
        """A fresh key from the operating system, for the named scheme or the default."""
        settings = {f"scheme.{name}": value for name, value in options.items()}
        return cls.for_table(tokenizer, chosen("scheme", scheme, settings))

    @classmethod
    def for_table(cls, tokenizer: PathLike, table: Mapping[str, Any]) -> Self:
        """A fresh key for the scheme that a config table describes."""
        built = configure(SCHEMES, table, "scheme")
        vocabulary = Vocabulary(str(tokenizer))
        if isinstance(built, ForeignScheme):
            built = built.for_vocabulary(vocabulary.logits())
        secret = secrets.token_bytes(SECRET_BYTES)
        return cls(secret, built, vocabulary.name, vocabulary.fingerprint())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        path = Path(path)
        body = read_document(path, KIND, VERSION)
        # Without the check, one wrong digit would turn every verdict into "not detected".
        if body.pop("check", None) != digest(body):
            raise damaged(path, KIND, "its contents do not match their checksum")
        try:
            stored = config.build(_Stored, body)
            scheme = configure(SCHEMES, stored.scheme, "scheme")
            return cls(bytes.fromhex(stored.secret), scheme, stored.tokenizer, stored.vocabulary)
        except (UndermarkError, ValueError) as error:
            raise UndermarkError(f"{path}: {error}") from None

    def save(self, path: PathLike) -> None:
        """Write a new file with mode 600. An existing one is never replaced."""
        write_document(Path(path), KIND, VERSION, {**self._body(), "check": self.check})

    @property
    def check(self) -> str:
        """Tells keys apart without giving the secret away."""
        return digest(self._body())

    def _body(self) -> dict[str, Any]:
        stored = _Stored(self.secret.hex(), describe(self.scheme), self.tokenizer, self.vocabulary)
        return attrs.asdict(stored)

    def green_lists(self) -> GreenLists:
        return GreenLists(self.scheme, self.secret)

    def load_vocabulary(self, name: PathLike | None = None) -> Vocabulary:
        """The key's tokenizer, or the one at `name` if it has the same tokens."""
        vocabulary = Vocabulary(str(name or self.tokenizer))
        if vocabulary.fingerprint() != self.vocabulary:
            raise UndermarkError(
                f"wrong tokenizer: {vocabulary.name} does not have the tokens that "
                f"{self.tokenizer} had when the key was made; use that one, or make a new key"
            )
        return vocabulary
