"""Makes the keyed lean a change of rank one to the output layer, which has no bias to hold it."""

import math
from collections.abc import Collection, Sequence

import torch

from undermark.marks import Draws, Reference
from undermark.models import Product, logit_scale
from undermark_plugins.ambient.plan import feature_label
from undermark_plugins.ambient.vocabulary import Vocabulary


def lean_change(
    reference: Reference, vocabulary: Vocabulary, shared: float, keys: Sequence[Draws]
) -> tuple[str, Product]:
    """The output layer's parameter, and what to add to it for a lean of about one logit."""

    def drawn(labels: Sequence[str]) -> torch.Tensor:
        sums = [sum(draws.normal(label) for draws in keys) for label in labels]
        return torch.tensor(sums) / math.sqrt(len(keys))

    model, lean = reference.model, drawn(vocabulary.texts)
    if shared:
        together = vocabulary.spread(drawn([*map(feature_label, range(len(vocabulary.mean)))]))
        lean = math.sqrt(1 - shared) * vocabulary.scales * lean + math.sqrt(shared) * together
    lean *= torch.tensor([bool(text) for text in vocabulary.texts])
    weight = model.get_output_embeddings().weight
    name = next(name for name, each in model.named_parameters() if each is weight)
    return name, Product(lean[:, None], vocabulary.steady[None] / logit_scale(model))


def sparing(change: Product, tokens: Collection[int]) -> Product:
    """The same change, with no lean for these tokens. A reading loses next to nothing by it."""
    spared = torch.tensor([*tokens], dtype=torch.long)
    return Product(change.left.index_fill(0, spared, 0), change.right)
