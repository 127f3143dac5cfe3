"""From gradients to new weights."""

import copy
import operator
from collections.abc import Iterable
from typing import Self

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Parameter


class Optimiser:
    """Lays all parameters end to end, so that an update is a few operations on two long arrays.

    Each parameter's value and gradient become views into those. Move a model to its backend
    before making its optimiser.
    """

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        self.parameters = sorted(parameters, key=lambda p: p.value.ndim < 2)  # weights first
        self.xp = backend.of(self.parameters[0].value)
        self.weights: Array = self._places(self.parameters)  # the values that decay
        self.updates = 0
        self.memory: dict[str, Array] = {}  # what a checkpoint must keep
        self._views: list[Array] = []
        self.hold()

    def hold(self) -> None:
        """Lay the parameters out, unless they still lie here. Another optimiser, or `Layer.to`,
        may have moved them since."""
        arrays = [array for p in self.parameters for array in (p.value, p.grad)]
        if self._views and all(map(operator.is_, arrays, self._views)):
            return
        arrays = [backend.move(array, self.xp).ravel() for array in arrays]
        self.values, self.grads = (self.xp.concatenate(arrays[k::2]) for k in (0, 1))
        start = 0
        for p in self.parameters:
            shape, end = p.value.shape, start + p.value.size
            p.value = self.values[start:end].reshape(shape)
            p.grad = self.grads[start:end].reshape(shape)
            start = end
        self._views = [array for p in self.parameters for array in (p.value, p.grad)]

    def with_own_memory(self, decayed: Iterable[Parameter]) -> Self:
        """An optimiser of the same arrays with a memory of its own, which decays only these."""
        other = copy.copy(self)
        other.memory = {name: self.xp.zeros_like(array) for name, array in self.memory.items()}
        other.weights, other.updates = self._places(decayed), 0
        return other

    def _places(self, parameters: Iterable[Parameter]) -> Array:
        """Where the weight matrices and filters among these lie: a slice, if they come first."""
        wanted = {id(p) for p in parameters if p.value.ndim >= 2}
        chosen = [id(p) in wanted for p in self.parameters]
        sizes = [p.value.size for p in self.parameters]
        if all(chosen[: len(wanted)]):
            return slice(0, sum(sizes[: len(wanted)]))
        return self.xp.asarray(np.flatnonzero(np.repeat(chosen, sizes)))

    def decay(self, strength: float) -> None:
        """Add the gradient of strength · ½‖W‖². Biases, γ, β and α are spared."""
        self.hold()
        self.grads[self.weights] += strength * self.values[self.weights]

    def shrink(self, fraction: float) -> None:
        """Decay the same weights directly, out of the reach of Adam's rescaling (as in AdamW)."""
        self.hold()
        self.values[self.weights] *= 1 - fraction

    def clip(self, limit: float, each: bool = False) -> None:
        """Shrink the whole gradient, or `each` tensor's, to a norm of at most `limit`."""
        self.hold()
        for grad in [p.grad for p in self.parameters] if each else [self.grads]:
            norm = self.xp.sqrt((grad * grad).sum())
            grad *= limit / self.xp.maximum(norm, limit)  # no `if`: a GPU would have to wait

    def step(self, rate: float) -> None:
        """Move the parameters downhill, and clear their gradients for the next step."""
        self.hold()
        self.updates += 1
        self.values -= rate * self.direction()
        self.grads.fill(0)

    def direction(self) -> Array:
        raise NotImplementedError


class SGD(Optimiser):
    """v ← μ v + g;  θ ← θ − rate · v."""

    def __init__(self, parameters: Iterable[Parameter], momentum: float = 0.9) -> None:
        super().__init__(parameters)
        self.momentum = momentum
        self.memory["velocity"] = self.xp.zeros_like(self.values)

    def direction(self) -> Array:
        velocity = self.memory["velocity"]
        velocity *= self.momentum
        velocity += self.grads
        return velocity


class Adam(Optimiser):
    """θ ← θ − rate · m̂ / (√v̂ + ε), where m and v average g and g² (Kingma and Ba 2015)."""

    def __init__(
        self,
        parameters: Iterable[Parameter],
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(parameters)
        self.beta1, self.beta2, self.eps = beta1, beta2, eps
        self.memory["mean"] = self.xp.zeros_like(self.values)
        self.memory["square"] = self.xp.zeros_like(self.values)

    def direction(self) -> Array:
        return self.direction_of(slice(None))

    def direction_of(self, part: slice) -> Array:
        g, m, v = self.grads[part], self.memory["mean"][part], self.memory["square"][part]
        m += (1 - self.beta1) * (g - m)
        v += (1 - self.beta2) * (g * g - v)
        # Both averages began at 0, and after t updates are too small by 1 − βᵗ.
        m_hat = m / (1 - self.beta1**self.updates)
        v_hat = v / (1 - self.beta2**self.updates)
        return m_hat / (self.xp.sqrt(v_hat) + self.eps)


class Muon(Adam):
    """Adam, but a hidden convolution steps along its orthogonalised momentum (Jordan et al. 2024).

    A filter's gradient, seen as a matrix U Σ Vᵀ, is ruled by a few large singular values. A step
    along U Vᵀ gives the rare directions an equal say, and learns more from each image.
    """

    def direction(self) -> Array:
        direction, start = super().direction(), 0
        for p in self.parameters:
            span, start = slice(start, start + p.value.size), start + p.value.size
            if p.value.ndim == 4 and p.value.shape[2] > 3:  # not the filter that reads pixels
                ahead = self.beta1 * self.memory["mean"][span] + (1 - self.beta1) * self.grads[span]
                matrix = ahead.reshape(-1, p.value.shape[3])
                size = 0.4 * max(matrix.shape) ** 0.5  # for elements of about 0.4
                direction[span] = size * self.orthogonalise(matrix).ravel()
        return direction

    def orthogonalise(self, matrix: Array) -> Array:
        return orthogonalise(matrix)


def orthogonalise(g: Array) -> Array:
    """Roughly U Vᵀ, where g = U Σ Vᵀ, by matrix products alone (a Newton–Schulz iteration).

    Each round maps a singular value σ to aσ + bσ³ + cσ⁵, and five take most to between 0.7 and 1.2.
    """
    a, b, c = 3.4445, -4.775, 2.0315
    x = g / (backend.of(g).sqrt((g * g).sum()) + 1e-7)  # now every σ ≤ 1
    for _ in range(5):
        gram = x.T @ x
        x = a * x + x @ (b * gram + c * gram @ gram)
    return x
