"""TADAM's FiLM generators as one batch. For either backend.

Every generator reads the same c̄, and none waits for another. So those of one width are stacked,
and each of their three layers is one batched product. The parameters stay where they are, under
their own names: a pass stacks them, and deals the gradients back out.
"""

from collections.abc import Sequence
from itertools import groupby

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Backward, Film, Linear, Parameter, swish
from tinymatch.models.task_network import FilmGenerator, TaskNetwork


def stacked(parameters: Sequence[Parameter]) -> tuple[Array, Backward]:
    """k parameters of one shape, as one array (k, ...)."""

    def backward(dstack: Array) -> None:
        for parameter, gradient in zip(parameters, dstack, strict=True):
            parameter.grad += gradient

    return backend.of(parameters[0].value).stack([p.value for p in parameters]), backward


def linears(layers: Sequence[Linear], x: Array) -> tuple[Array, Backward]:
    """k `Linear` layers, each on its own x (k, n, inputs), or all on one x (n, inputs)."""
    weight, weight_backward = stacked([layer.weight for layer in layers])
    bias, bias_backward = stacked([layer.bias for layer in layers])

    def backward(dy: Array) -> Array:
        weight_backward(x.swapaxes(-1, -2) @ dy)
        bias_backward(dy.sum(axis=1))
        return dy @ weight.swapaxes(1, 2)

    return x @ weight + bias[:, None], backward


def generate(generators: Sequence[FilmGenerator], task: Array) -> tuple[Array, Backward]:
    """`FilmGenerator.forward` for k of them: (tasks, d) -> (k, tasks, width)."""
    z1, first_backward = linears([generator.first for generator in generators], task)
    v1, v1_backward = swish(z1)
    z2, second_backward = linears([generator.second for generator in generators], v1)
    v2, v2_backward = swish(z2 + v1)
    z3, third_backward = linears([generator.third for generator in generators], v2)
    v3 = z3 + v2
    gain, gain_backward = stacked([generator.gain for generator in generators])

    def backward(dy: Array) -> Array:
        """Each generator's own gradient for the task: (k, tasks, d)."""
        gain_backward((dy * v3).sum(axis=(1, 2)))
        dv3 = dy * gain[:, None, None]
        dz2 = v2_backward(third_backward(dv3) + dv3)
        return first_backward(v1_backward(second_backward(dz2) + dz2))

    return gain[:, None, None] * v3, backward


def film_layers(
    pairs: Sequence[tuple[FilmGenerator, FilmGenerator]], task: Array
) -> tuple[list[Film], Backward]:
    """The FiLM layers of one width, each from its generators of γ and of β."""
    y, generate_backward = generate([generator for pair in pairs for generator in pair], task)
    films = [Film(gamma, beta) for gamma, beta in zip(1 + y[::2], y[1::2], strict=True)]
    dy = backend.of(y).zeros_like(y)
    for film, dgamma, dbeta in zip(films, dy[::2], dy[1::2], strict=True):
        film.gamma.grad, film.beta.grad = dgamma, dbeta  # so that they arrive already stacked

    def backward() -> Array:
        dtask = generate_backward(dy)
        dy.fill(0)  # handed on
        return dtask[::2] + dtask[1::2]

    return films, backward


class FastTaskNetwork(TaskNetwork):
    """`TaskNetwork`, with a batch for each width."""

    def forward(self, task: Array) -> tuple[list[Film], Backward]:
        films, backwards = [], []
        pairs = zip(self.gammas, self.betas, strict=True)
        for _, alike in groupby(pairs, key=lambda pair: pair[0].third.bias.value.size):
            group, group_backward = film_layers(list(alike), task)
            films += group
            backwards.append(group_backward)

        def backward() -> Array:
            return backend.of(task).concatenate([each() for each in backwards]).sum(axis=0)

        return films, backward

    def penalty(self) -> tuple[Array, Backward]:
        gains, gains_backward = stacked([generator.gain for generator in self.gammas + self.betas])

        def backward(dpenalty: Array) -> None:
            gains_backward(dpenalty * self.penalty_weight * gains)

        return self.penalty_weight / 2 * (gains * gains).sum(), backward
