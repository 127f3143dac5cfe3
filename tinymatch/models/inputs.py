"""From what a caller has to what a model reads: on its backend, as floats, a batch at a time."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from data_tools.batches import as_floats
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.layers import Layer
from tinymatch.layers.base import buffers_in

PIXELS_A_BATCH = 200_000  # what an encoder is given at once: 255 images of 28×28


def module_of(model: Layer) -> ModuleType:
    """The array module that a model lives on."""
    return next((backend.of(buffer.value) for buffer in buffers_in(model)), np)


def as_input(items: Any, xp: ModuleType) -> Array:
    """The items on xp, with uint8 pixels as float32 in [0, 1]."""
    return as_floats(backend.move(items, xp))


def as_tasks(model: Layer, support: Any, labels: Any, way: int | None) -> tuple[Array, Array, int]:
    """One support set, or a batch of them, as a batch on the model's backend, and its way."""
    xp = module_of(model)
    support, numbers = as_input(support, xp), backend.to_host(labels)
    if (
        numbers.ndim not in (1, 2)
        or not numbers.size
        or support.shape[: numbers.ndim] != numbers.shape
    ):
        raise TinymatchError(
            f"The support set has shape {support.shape} and its labels {numbers.shape}. Give one "
            "label for each item: (items,) for one task, or (tasks, items)."
        )
    way = way or len(np.unique(numbers))
    if numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= way:
        raise TinymatchError(
            f"The labels of {way} classes are the integers 0 to {way - 1}. "
            "np.unique(names, return_inverse=True) numbers any others."
        )
    labels = xp.asarray(numbers)
    return (support, labels, way) if labels.ndim == 2 else (support[None], labels[None], way)


def embed_items(encoder: Layer, items: Array) -> Array:
    """The embeddings (n, d) of a table of items, a batch at a time, on the encoder's backend."""
    return _in_batches(encoder, items, module_of(encoder))


def embed_tasks(encoder: Layer, items: Array, **conditioning: Any) -> Array:
    """The encoder in evaluation mode, on (tasks, n, ...) -> (tasks, n, d)."""
    tasks, n = items.shape[:2]
    flat = items.reshape(tasks * n, *items.shape[2:])
    if conditioning and tasks > 1:  # FiLM finds each item's task by its place in the batch
        return encoder.infer(flat, **conditioning).reshape(tasks, n, -1)
    return _in_batches(encoder, flat, backend.of(items), **conditioning).reshape(tasks, n, -1)


def _in_batches(encoder: Layer, items: Array, xp: ModuleType, **conditioning: Any) -> Array:
    size = max(1, PIXELS_A_BATCH // math.prod(items.shape[1:3]))
    batches = (as_input(items[start : start + size], xp) for start in range(0, len(items), size))
    return xp.concatenate([encoder.infer(batch, **conditioning) for batch in batches])
