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
from undermark.text.vocabulary import Vocabulary, load_same

KIND, VERSION = "text-key", 1
SECRET_BYTES = 32


def defaults() -> config.Table:
    return config.read_toml(Path(__file__).with_name("defaults.toml"))


def chosen(names: Mapping[str, str | None], settings: Mapping[str, Any]) -> config.Table:
    """A config table for each section: the component named or the default, with its settings."""
    for setting in settings:
        section, _, name = setting.partition(".")
        if section not in names or not name:
            forms = " or ".join(f"{section}.OPTION=VALUE" for section in names)
            raise UndermarkError(f'unknown setting "{setting}"; write {forms}')
    usual = defaults()
    tables = {part: {"use": name} if name else usual.get(part, {}) for part, name in names.items()}
    return config.override(tables, settings)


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
        return cls.for_table(tokenizer, chosen({"scheme": scheme}, settings)["scheme"])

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
        stated = body.pop("check", None)
        try:
            stored = config.build(_Stored, body)
            scheme = configure(SCHEMES, stored.scheme, "scheme")
            key = cls(bytes.fromhex(stored.secret), scheme, stored.tokenizer, stored.vocabulary)
        except (UndermarkError, ValueError) as error:
            if stated == digest(body):
                raise UndermarkError(f"{path}: {error}") from None
        else:
            if stated in (digest(body), key.check):  # some tools save 3.0 as 3
                return key
        # Without the check, one wrong digit would turn every verdict into "not detected".
        raise damaged(path, KIND, "its contents do not match their checksum")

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
        return load_same(str(name or self.tokenizer), self.vocabulary, self.tokenizer)
