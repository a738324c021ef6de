"""All that an attack has besides the stolen model: its tokenizer, a public model, and code."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from os import PathLike as OsPath
from typing import TYPE_CHECKING

from undermark.code.attacks import Needs
from undermark.code.corpus import held_out, read_corpus
from undermark.code.source import Source
from undermark.errors import UndermarkError
from undermark.files import PathLike

if TYPE_CHECKING:
    from undermark.models import Model, Tokenizer

_MOST_BYTES_READ = 16 * 2**20
_ADVICE = {"base": "a public model; pass --base MODEL", "corpus": "code; pass --corpus PATH"}


class Thief:
    """Each thing is loaded when it is first used."""

    def __init__(
        self,
        model: PathLike,
        *,
        base: PathLike | None = None,
        corpus: Iterable[PathLike] | PathLike | None = None,
        field: str | None = None,
        language: str | None = None,
        seed: int = 0,
    ) -> None:
        if not 0 <= seed < 2**63:
            raise UndermarkError(f"the seed must be from 0 to 2**63 - 1, not {seed}")
        self._model, self._base = str(model), base and str(base)
        self.corpus = (corpus,) if isinstance(corpus, str | OsPath) else tuple(corpus or ())
        self.field, self._language, self.seed = field, language, seed

    def require(self, needs: Needs, attack: str = "this attack") -> None:
        for need in needs:
            if not (self._base if need == "base" else self.corpus and self.sources):
                raise UndermarkError(f"{attack} needs {_ADVICE[need]}")

    @cached_property
    def tokenizer(self) -> Tokenizer:
        from undermark.models import load_tokenizer

        return load_tokenizer(self._model)

    @cached_property
    def base(self) -> Model:
        """A public model with the same tokenizer. All attacks share it, so copy it to change it."""
        from undermark.models import load_model, load_tokenizer

        self.require(("base",))
        if load_tokenizer(str(self._base)).get_vocab() != self.tokenizer.get_vocab():
            raise UndermarkError(
                f"{self._model} and {self._base} have different tokenizers; "
                "give the base that the model was made from"
            )
        return load_model(str(self._base), "auto")

    @cached_property
    def _sides(self) -> tuple[list[Source], list[Source]]:
        sides: tuple[list[Source], list[Source]] = [], []
        read = 0
        for source in read_corpus(
            self.corpus, field=self.field, language=self._language, seed=self.seed
        ):
            sides[held_out(source)].append(source)
            if (read := read + len(source.data)) > _MOST_BYTES_READ:
                break
        return sides

    @property
    def sources(self) -> list[Source]:
        """The training side of the corpus."""
        return self._side(0, "training")

    @property
    def unseen(self) -> list[Source]:
        """The held-out side, on which an attack's cost is measured. Do not train on it."""
        return self._side(1, "held-out")

    def _side(self, index: int, label: str) -> list[Source]:
        if not self._sides[index]:
            raise UndermarkError(f"the corpus has no {label} file; give a larger corpus")
        return self._sides[index]
