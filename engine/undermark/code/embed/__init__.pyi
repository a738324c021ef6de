from .options import TrainingOptions
from .processes import Processes
from .tokens import BYTES_PER_TOKEN, excerpt, fit_to_tokens, ids_after, target_ids, word_lists
from .training import Loss, mixed_precision, train, train_shadow

__all__ = [
    "BYTES_PER_TOKEN",
    "Loss",
    "Processes",
    "TrainingOptions",
    "excerpt",
    "fit_to_tokens",
    "ids_after",
    "mixed_precision",
    "target_ids",
    "train",
    "train_shadow",
    "word_lists",
]
