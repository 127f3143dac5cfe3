"""Batch norm and FiLM as one multiplication and one addition.

    γ_film (γ (y − μ) / σ + β) + β_film  =  scale · y + shift

with one scale and one shift for each image and channel. They are tiny arrays, and so is all that
the backward pass needs of the large ones: Σ d and Σ d·y over each image, where d is the gradient
of the result. Chunks work alone until their sums meet here.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast.threads import UFUNC_BUFFER
from tinymatch.layers import BatchNorm, Film


class Statistics(NamedTuple):
    mean: Array
    variance: Array
    samples: int


def pixel_sums(d: Array, y: Array) -> Array:
    """Σ d and Σ d·y over the pixels of chunks (height, width, n, c): (2, n, c), in float64."""
    height, width, n, channels = d.shape
    d, y = d.reshape(height * width, -1), y.reshape(height * width, -1)
    # A product with ones beats d.sum(0). For so short a result, @ would keep Python's lock.
    sums = np.dot(np.ones(len(d), d.dtype), d), np.einsum("ij,ij->j", d, y)
    return np.array(sums, np.float64).reshape(2, n, channels)


def long_rows(values: Array, like: Array) -> Array:
    """(n, c) values to broadcast over a chunk. If few, they are repeated to make a long loop."""
    return values[None].repeat(like.shape[1], axis=0) if values.size < UFUNC_BUFFER else values


def statistics(ys: Sequence[Array], sums: Sequence[Array]) -> Statistics:
    """The batch's statistics, from its chunks and the `pixel_sums(y, y)` of each."""
    samples = sum(y.size // y.shape[3] for y in ys)
    mean, square = np.concatenate(sums, axis=1).sum(axis=1) / samples
    variance = square - mean**2
    # That subtraction loses digits where the mean dwarfs the spread. There, centre and look again.
    for c in np.flatnonzero(mean**2 > 64 * variance):
        variance[c] = sum(np.square(y[..., c] - mean[c]).sum() for y in ys) / samples
    return Statistics(mean, variance, samples)


class Affine:
    """The `scale` and `shift`, each (images, c), of a norm and the FiLM that may follow it.

    Given a batch's statistics it is in training mode, and tracks them.
    """

    def __init__(
        self, norm: BatchNorm, film: Film | None, images: int, batch: Statistics | None, dtype: Any
    ) -> None:
        self.norm, self.film, self.batch, self.dtype = norm, film, batch, dtype
        if batch:
            norm.track(*batch)
        mean, variance = (
            batch[:2] if batch else (norm.running_mean.value, norm.running_variance.value)
        )
        self.mean, self.sigma = mean.astype(np.float64), np.sqrt(variance + norm.eps, dtype=float)
        self.film_gamma, film_beta = _for_each_image(film, images)
        scale = self.film_gamma * (norm.gamma.value / self.sigma)
        shift = self.film_gamma * norm.beta.value + film_beta - scale * self.mean
        self.scale, self.shift = scale.astype(dtype), shift.astype(dtype)

    def apply(self, y: Array, chunk: slice, out: Array) -> Array:
        np.multiply(y, self.scale[chunk], out=out)
        return np.add(out, self.shift[chunk], out=out)

    def backward(self, sums: Sequence[Array]) -> tuple[Array, Array]:
        """Add to the parameters' gradients, given each chunk's `pixel_sums(d, y)`.

        y also moved μ and σ, so dy = scale · d + slope · y + offset. Returns (slope, offset).
        """
        gamma, beta = self.norm.gamma, self.norm.beta
        d, d_y = np.concatenate(sums, axis=1)
        d_x_hat = (d_y - self.mean * d) / self.sigma
        if self.film:
            by_task = (len(self.film.gamma.value), -1, d.shape[1])
            d_normed = gamma.value * d_x_hat + beta.value * d
            self.film.gamma.grad += d_normed.reshape(by_task).sum(axis=1)
            self.film.beta.grad += d.reshape(by_task).sum(axis=1)
        dgamma, dbeta = (self.film_gamma * d_x_hat).sum(axis=0), (self.film_gamma * d).sum(axis=0)
        gamma.grad += dgamma
        beta.grad += dbeta

        # BatchNorm's γ/σ · (−mean(dy) − x̂ mean(dy x̂)), as a line in y; none in evaluation.
        share = -gamma.value / self.sigma * (1 / self.batch.samples if self.batch else 0)
        slope = share * dgamma / self.sigma
        offset = share * dbeta - slope * self.mean
        slope, offset = np.array([[slope], [offset]], self.dtype).repeat(len(d), axis=1)
        return slope, offset


def signs(norm: BatchNorm, film: Film | None, images: int) -> Array | None:
    """The sign of `Affine.scale`, known before the statistics are. None if all are positive."""
    gain = _for_each_image(film, images)[0] * norm.gamma.value
    return np.where(gain < 0, -1, 1).astype(np.float32) if (gain < 0).any() else None


def _for_each_image(film: Film | None, images: int) -> tuple[Array, Array]:
    if film is None:
        return np.ones((images, 1)), np.zeros((images, 1))
    each = images // len(film.gamma.value)
    return film.gamma.value.repeat(each, axis=0), film.beta.value.repeat(each, axis=0)
