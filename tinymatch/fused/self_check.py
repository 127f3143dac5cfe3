"""Every kernel against the textbook layers, on the device that is about to be trusted with them."""

import functools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from data_tools import Augmentation
from tinymatch import backend
from tinymatch.fused import comparisons
from tinymatch.fused.comparisons import noise, unsettled
from tinymatch.layers import BiLSTM
from tinymatch.models import Conv4, ResNet12

# float64 shows that the text is right. float32 is compiled apart, and is the one that trains.
TOLERANCES = {"float64": 1e-9, "float32": 1e-4}


@dataclass(frozen=True)
class Finding:
    case: str
    dtype: str
    difference: float

    @property
    def agrees(self) -> bool:
        return self.difference <= TOLERANCES[self.dtype]  # a NaN does not


def cases() -> dict[str, Callable[[ModuleType, Any], float]]:
    """Small, with odd and unequal sides, and with more threads than one block holds."""
    rng = np.random.default_rng(0)
    conv4 = unsettled(Conv4(2, rng, width=3, last_relu=False, conditionable=True))
    resnet = unsettled(ResNet12(3, rng, width=2, conditionable=True))
    encoder = partial(comparisons.compare_layer, layer=conv4, x=noise((6, 19, 17, 2), seed=0))
    sizes = 1287, 5, 1, 40
    return {
        "gather, flip, shift and warp": partial(
            comparisons.compare_loading, shape=(5, 9, 7, 3), augmentation=Augmentation(0.3, True, 2)
        ),
        "pooling with ties": partial(comparisons.compare_pooling, shape=(3, 7, 9, 5), ceil=True),
        "Conv-4, training": encoder,
        "Conv-4 with FiLM, evaluation": partial(encoder, tasks=3, training=False),
        "ResNet-12 with FiLM, training": partial(
            comparisons.compare_layer, layer=resnet, x=noise((6, 11, 9, 3), seed=0), tasks=2
        ),
        "bi-LSTM": partial(
            comparisons.compare_layer, layer=unsettled(BiLSTM(19, rng)), x=noise((7, 4, 19), seed=0)
        ),
        "a recorded pass": partial(comparisons.compare_replay, layer=conv4, shape=(6, 19, 17, 2)),
        "clipping and SGD": partial(comparisons.compare_updates, algorithm="sgd", sizes=sizes),
        "clipping and Adam": partial(comparisons.compare_updates, algorithm="adam", sizes=sizes),
    }


def findings(xp: ModuleType) -> Iterator[Finding]:
    for dtype in TOLERANCES:
        for name, compare in cases().items():
            with backend.tf32(xp, allowed=False):
                difference = compare(xp, np.dtype(dtype))
            yield Finding(name, dtype, difference)


@functools.cache
def is_trusted(xp: ModuleType) -> bool:
    """Run the check, once in a process. If it fails, say why."""
    try:
        wrong = next((finding for finding in findings(xp) if not finding.agrees), None)
        if wrong is None:
            return True
        fault = f"differs from the textbook by {wrong.difference:.1e} ({wrong.case}, {wrong.dtype})"
    except MemoryError:  # this says nothing about the kernels
        raise
    except Exception as error:  # from the compiler, from the driver, or for a missing library
        fault = f"could not be compiled or run ({type(error).__name__}: {error})"
    warnings.warn(
        f"The fused engine {fault}. Using the textbook layers instead. "
        "`python -m tinymatch.fused` prints the whole check.",
        RuntimeWarning,
        stacklevel=2,
    )
    return False
