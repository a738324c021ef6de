"""A model with a peft LoRA adapter, and one with a second adapter as its shadow."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.lora import LoraLayer

from undermark.models import Model

ADAPTER = "default"
_SHADOW = "shadow"


@contextmanager
def _any_layout() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it for GPT-2 itself
        yield


class Adapter:
    def __init__(self, model: Model, rank: int, alpha: int) -> None:
        self._rank, self._alpha = rank, alpha
        self.model = self._wrap(model)
        self.layers: list[Any] = [
            each for each in self.model.modules() if isinstance(each, LoraLayer)
        ]
        for layer in self.layers:  # the loop's autocast would only cast each input back
            layer.cast_input_dtype_enabled = False

    def _wrap(self, model: Model) -> Model:
        config = LoraConfig(r=self._rank, lora_alpha=self._alpha, target_modules="all-linear")
        with _any_layout():
            return get_peft_model(model, config).eval()

    def unmarked(self) -> AbstractContextManager[object]:
        disabled: AbstractContextManager[object] = self.model.disable_adapter()
        return disabled

    def merge_into(self, original: Model) -> Model:
        wrapped = self._wrap(original)
        update = get_peft_model_state_dict(self.model, save_embedding_layers=False)
        set_peft_model_state_dict(wrapped, update)
        return wrapped.merge_and_unload()

    def save_adapter(self, folder: Path) -> None:
        self.model.save_pretrained(folder, selected_adapters=[ADAPTER], save_embedding_layers=False)


class DualAdapter(Adapter):
    """Equation 8. Only the first adapter is merged or saved."""

    def __init__(self, model: Model, rank: int, alpha: int, temperature: float) -> None:
        super().__init__(model, rank, alpha)
        self.temperature = temperature
        with _any_layout():
            self.model.add_adapter(_SHADOW, self.model.peft_config[ADAPTER])
        self.model.eval()

    def shadow_parameters(self) -> list[Any]:
        with self.shadow():
            return [each for each in self.model.parameters() if each.requires_grad]

    @contextmanager
    def shadow(self) -> Iterator[Model]:
        self._activate(_SHADOW)
        try:
            yield self.model
        finally:
            self._activate(ADAPTER)

    def _activate(self, name: str) -> None:
        for layer in self.layers:  # this also makes it the only one that requires gradients
            layer.set_adapter(name)
