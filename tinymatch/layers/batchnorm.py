"""Batch normalisation (Ioffe and Szegedy 2015)."""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Buffer, Layer, constant


class BatchNorm(Layer):
    """y = γ x̂ + β, where x̂ = (x − μ) / σ for each channel (the last axis).

    In training, μ and σ² are the batch's own. In evaluation they are running averages, so that
    an image's output does not depend on the others in its batch.
    """

    def __init__(self, channels: int, momentum: float = 0.1, eps: float = 1e-5) -> None:
        self.gamma = constant(channels, 1)
        self.beta = constant(channels, 0)
        self.running_mean = Buffer(np.zeros(channels, np.float32))
        self.running_variance = Buffer(np.ones(channels, np.float32))
        self.momentum, self.eps = momentum, eps

    def forward(self, x: Array, training: bool = False) -> tuple[Array, Backward]:
        shape = x.shape
        x = x.reshape(-1, shape[-1])  # (m, channels): every pixel of every image is a sample
        m = len(x)
        if training:
            mean, variance = x.mean(axis=0), x.var(axis=0)
            self.track(mean, variance, m)
        else:
            mean, variance = self.running_mean.value, self.running_variance.value
        sigma = backend.of(x).sqrt(variance + self.eps)
        x_hat = (x - mean) / sigma
        y = self.gamma.value * x_hat + self.beta.value

        def backward(dy: Array) -> Array:
            dy = dy.reshape(m, -1)
            dbeta, dgamma = dy.sum(axis=0), (dy * x_hat).sum(axis=0)
            self.beta.grad += dbeta
            self.gamma.grad += dgamma
            if training:
                # x also moved μ and σ: dx = γ/σ · (dy − mean(dy) − x̂ mean(dy x̂))
                dy = dy - dbeta / m - x_hat * (dgamma / m)
            return (dy * (self.gamma.value / sigma)).reshape(shape)

        return y.reshape(shape), backward

    def track(self, mean: Array, variance: Array, count: int) -> None:
        """Move the running statistics towards those of a batch of `count` samples."""
        unbiased = variance * (count / max(count - 1, 1))
        for running, batch in (self.running_mean, mean), (self.running_variance, unbiased):
            running.value += self.momentum * (batch - running.value)
