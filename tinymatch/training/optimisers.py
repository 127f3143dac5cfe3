"""From gradients to new weights."""

from collections.abc import Iterable

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Parameter


class Optimiser:
    """Lays all parameters end to end, so that an update is a few operations on two long arrays.

    Each parameter's value and gradient become views into those. Move a model to its backend and
    dtype before making its optimiser.
    """

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        self.parameters = sorted(parameters, key=lambda p: p.value.ndim < 2)  # weights first
        xp = self.xp = backend.of(self.parameters[0].value)
        self.values = xp.concatenate([p.value.ravel() for p in self.parameters])
        self.grads = xp.concatenate([p.grad.ravel() for p in self.parameters])
        start = 0
        for p in self.parameters:
            shape, end = p.value.shape, start + p.value.size
            p.value = self.values[start:end].reshape(shape)
            p.grad = self.grads[start:end].reshape(shape)
            start = end
        self.weights = slice(0, sum(p.value.size for p in self.parameters if p.value.ndim >= 2))
        self.updates = 0
        self.memory: dict[str, Array] = {}  # what a checkpoint must keep

    def decay(self, strength: float) -> None:
        """Add the gradient of strength · ½‖W‖². Biases, γ, β and α are spared."""
        self.grads[self.weights] += strength * self.values[self.weights]

    def clip(self, limit: float, each: bool = False) -> None:
        """Shrink the whole gradient, or `each` tensor's, to a norm of at most `limit`."""
        for grad in [p.grad for p in self.parameters] if each else [self.grads]:
            norm = self.xp.sqrt((grad * grad).sum())
            grad *= limit / self.xp.maximum(norm, limit)  # no `if`: a GPU would have to wait

    def step(self, rate: float) -> None:
        """Move the parameters downhill, and clear their gradients for the next step."""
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
        m, v = self.memory["mean"], self.memory["square"]
        m += (1 - self.beta1) * (self.grads - m)
        v += (1 - self.beta2) * (self.grads * self.grads - v)
        # Both averages began at 0, and after t updates are too small by 1 − βᵗ.
        m_hat = m / (1 - self.beta1**self.updates)
        v_hat = v / (1 - self.beta2**self.updates)
        return m_hat / (self.xp.sqrt(v_hat) + self.eps)
