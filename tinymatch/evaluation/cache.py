"""An item's plain embedding is the same in every episode, so make each one once."""

import copy
from typing import Any

import numpy as np

from data_tools import Episode, gather
from tinymatch.backend import Array
from tinymatch.layers import Film, Layer
from tinymatch.models import Model
from tinymatch.models.inputs import embed_items, module_of
from tinymatch.shortcuts import is_unchanged, only_calls_its_encoder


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
    """A copy of the model that reads `drawn`'s indices in place of items, or None if it may do
    more with an item than embed it.

    The number beside it is the size of an embedding, or 0 if the encoder must still run.
    """
    passes_items_on = is_unchanged(model, "adapt", "embedder", "poll", "voters")
    if not (passes_items_on and only_calls_its_encoder(model) and model.encoder.parameters()):
        return None
    conditioned = bool(model.task_network)  # then only the first pass, over the support, is plain
    used = np.unique(drawn.support if conditioned else np.hstack([drawn.support, drawn.query]))
    cached = copy.copy(model)
    cached.encoder = cache = CachedEncoder(model.encoder, items, used, conditioned)
    return cached, 0 if conditioned else cache.table[0].size
