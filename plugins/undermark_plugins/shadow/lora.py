"""A model with one peft LoRA adapter."""

import warnings
from contextlib import AbstractContextManager
from typing import Any

from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.lora import LoraLayer

from undermark.models import Model

ADAPTER = "default"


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
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it for GPT-2 itself
            return get_peft_model(model, config).eval()

    def unmarked(self) -> AbstractContextManager[object]:
        disabled: AbstractContextManager[object] = self.model.disable_adapter()
        return disabled

    def merge_into(self, original: Model) -> Model:
        wrapped = self._wrap(original)
        update = get_peft_model_state_dict(self.model, save_embedding_layers=False)
        set_peft_model_state_dict(wrapped, update)
        return wrapped.merge_and_unload()
