"""Convolution.

    y[n, i, j, o] = Σ_{u,v,c} x[n, i + u − p, j + v − p, c] · W[u, v, c, o]

Write each pixel's neighbourhood as a row of a matrix P (im2col), and this is y = P W: a linear
layer. So dW = Pᵀ dy and dP = dy Wᵀ, as in the first file.

What is new is the step from dP to dx. im2col only *copies* each pixel, into nine rows. The
gradient of something used nine times is the sum of the nine gradients, so the backward pass adds
each entry of dP back onto the pixel that it came from.
"""

from itertools import product

import numpy as np
import pytest

from tinymatch import check_gradients
from tinymatch.layers import Conv, im2col


def convolve_by_loops(x, weight):
    """The definition, with nothing clever in it."""
    (n, height, width, _), (kernel, _, _, outputs) = x.shape, weight.shape
    y = np.zeros((n, height, width, outputs))
    for i, j, u, v in product(range(height), range(width), range(kernel), range(kernel)):
        row, column = i + u - kernel // 2, j + v - kernel // 2
        if 0 <= row < height and 0 <= column < width:
            y[:, i, j] += x[:, row, column] @ weight[u, v]
    return y


@pytest.mark.parametrize("kernel", [1, 3, 5])
def test_first_the_forward_pass(kernel, rng):
    # A gradient check shows that backward suits forward, not that forward is a convolution.
    layer, x = Conv(2, 3, rng, kernel), rng.standard_normal((2, 4, 6, 2))
    np.testing.assert_allclose(layer(x)[0], convolve_by_loops(x, layer.weight.value), atol=1e-12)


def test_im2col_backward_counts_the_copies():
    patches, backward = im2col(np.zeros((1, 3, 3, 1)), 3)
    copies = backward(np.ones_like(patches))[0, :, :, 0]
    assert copies.tolist() == [[4, 6, 4], [6, 9, 6], [4, 6, 4]]  # a corner is in four patches


@pytest.mark.parametrize("kernel", [1, 3, 5])
def test_then_the_gradients(kernel, rng):
    # An oblong image: on a square one, mixing up height and width can go unseen.
    assert check_gradients(Conv(2, 3, rng, kernel), rng.standard_normal((2, 4, 5, 2)))
