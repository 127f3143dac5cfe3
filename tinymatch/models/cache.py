"""An item's plain embedding is the same in every episode, so make each one once."""

import copy
from typing import Any

import numpy as np

from data_tools import Episode, gather
from tinymatch.backend import Array
from tinymatch.layers import Film, Layer
from tinymatch.layers.base import overrides
from tinymatch.models.few_shot import FewShotModel
from tinymatch.models.inputs import embed_items, module_of
from tinymatch.models.model import Model


class CachedEncoder(Layer):
    """An encoder that is given positions in `items`. Those in `used` are embedded in advance."""

    def __init__(self, encoder: Layer, items: Array, used: Array, conditioned: bool) -> None:
        xp = self.xp = module_of(encoder)
        rows = np.zeros(len(items), np.intp)
        rows[used] = np.arange(len(used))
        self.encoder, self.rows = encoder, xp.asarray(rows)
        self.table = embed_items(encoder, items[used])
        self.items = xp.asarray(items) if conditioned else None

    def forward(self, positions: Array, films: list[Film] | None = None) -> tuple[Array, Any]:
        if self.items is None or not films:
            return self.table[self.rows[positions]], None  # for inference: no backward pass
        return self.encoder.infer(gather(self.items, positions, self.xp), films=films), None


def with_cache(model: Model, items: Array, drawn: Episode) -> tuple[Model, int] | None:
    """A twin that reads `drawn`'s indices, and the width of its embeddings if those are all that
    it holds (or else 0). None for a model that may do more with an item than embed it."""
    known = isinstance(model, FewShotModel) and model.is_standard()
    if not known or overrides(type(model), FewShotModel, "adapt") or not model.encoder.parameters():
        return None
    conditioned = bool(model.task_network)  # then only the first pass, over the support, is plain
    used = np.unique(drawn.support if conditioned else np.hstack([drawn.support, drawn.query]))
    twin = copy.copy(model)
    twin.encoder = cache = CachedEncoder(model.encoder, items, used, conditioned)
    return twin, 0 if conditioned else cache.table[0].size
