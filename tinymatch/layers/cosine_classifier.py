"""A classifier that keeps a learned prototype for each class (Gidaris and Komodakis 2018)."""

import numpy as np

from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer, normal
from tinymatch.layers.similarity import cosine


class CosineClassifier(Layer):
    """y_k = α cos(x, w_k), for x of shape (n, inputs).

    A `Linear` layer can grow surer by making x longer, which a cosine never sees. This one must
    turn x towards its class, so it trains the very measure that an episode will use.
    """

    def __init__(self, inputs: int, classes: int, rng: np.random.Generator, alpha: float) -> None:
        self.weight, self.alpha = normal(rng, (classes, inputs), variance=1 / inputs), alpha

    def forward(self, x: Array) -> tuple[Array, Backward]:
        cosines, cosine_backward = cosine(x, self.weight.value)

        def backward(dy: Array) -> Array:
            dx, dweight = cosine_backward(self.alpha * dy)
            self.weight.grad += dweight
            return dx

        return self.alpha * cosines, backward
