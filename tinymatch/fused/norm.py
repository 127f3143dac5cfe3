"""Batch norm, FiLM, a skip connection and the activation, in three launches each way."""

import math

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.fused.launch import launch
from tinymatch.layers import Backward, BatchNorm, Film

LINEAR, RELU, SWISH = range(3)  # as in norm.cu


def normalise(
    z: Array,
    norm: BatchNorm,
    film: Film | None,
    activation: int,
    training: bool,
    skip: Array | None = None,
) -> tuple[Array, Backward]:
    """y = activation(film(norm(z)) + skip). The backward pass gives (dz, dskip)."""
    xp, real = backend.of(z), z.dtype
    channels, tasks = z.shape[-1], len(film.gamma.value) if film else 1
    rows = z.size // channels
    rows_a_task = rows // tasks
    gamma, beta = norm.gamma.value, norm.beta.value
    film_gamma, film_beta = (film.gamma.value, film.beta.value) if film else (None, None)

    strips, sums = math.isqrt(rows), None  # so both halves of a sum have loops of one length
    if training:
        sums = xp.empty((strips, channels, 2), real)
        launch("sum_moments", real, strips * channels, z, sums, rows, strips, channels)
    table, y = xp.empty((tasks, channels, 4), real), xp.empty(z.shape, real)
    running = norm.running_mean.value, norm.running_variance.value
    launch(
        "fill_table", real, channels, z, sums, *running, gamma, beta, film_gamma, film_beta, table,
        rows, strips, tasks, norm.momentum, norm.eps,
    )  # fmt: skip
    launch("normalise", real, z.size, z, table, skip, y, rows_a_task, channels, activation)

    def backward(dy: Array) -> tuple[Array, Array]:
        strips_a_task = max(strips // tasks, 1)
        du, dz = xp.empty(z.shape, real), xp.empty(z.shape, real)
        sums = xp.empty((tasks, strips_a_task, channels, 2), real)
        totals = xp.empty((channels, 2), real)
        dfilm = (film.gamma.grad, film.beta.grad) if film else (None, None)
        launch(
            "activation_backward", real, sums.size // 2, z, table, skip,
            xp.ascontiguousarray(dy, real), du, sums, rows_a_task, strips_a_task, channels,
            activation,
        )  # fmt: skip
        launch(
            "table_backward", real, channels, sums, gamma, beta, film_gamma, norm.gamma.grad,
            norm.beta.grad, *dfilm, totals, strips_a_task, tasks,
        )  # fmt: skip
        launch(
            "normalise_backward", real, z.size, z, table, du, totals, dz, rows_a_task, channels,
            1 / rows if training else 0,
        )  # fmt: skip
        return dz, du

    return y, backward
