"""From an image to a sequence of tokens (Dosovitskiy et al. 2021)."""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.layers.base import Backward, Layer, normal
from tinymatch.layers.token_linear import TokenLinear


def cut_patches(x: Array, patch: int) -> tuple[Array, Backward]:
    """(n, height, width, c) -> (n, patches, patch² · c), in reading order."""
    n, height, width, c = x.shape
    rows, columns = height // patch, width // patch
    squares = x.reshape(n, rows, patch, columns, patch, c).swapaxes(2, 3)

    def backward(dpatches: Array) -> Array:
        # Unlike im2col's, these patches do not overlap, so each gradient just goes back.
        return dpatches.reshape(squares.shape).swapaxes(2, 3).reshape(x.shape)

    return squares.reshape(n, rows * columns, -1), backward


class PatchEmbedding(Layer):
    """y = [class token, patch₁ W + b, patch₂ W + b, ...] + positions: (n, 1 + patches, width).

    Attention does not know the order of its tokens, so each place adds a learned vector of its
    own. The class token is no part of the image: it is a place to gather the answer in.
    """

    def __init__(
        self, shape: tuple[int, ...], patch: int, width: int, rng: np.random.Generator
    ) -> None:
        """`shape` is an image's (height, width, channels)."""
        if patch < 1 or shape[0] % patch or shape[1] % patch:
            raise TinymatchError(
                f"Patches of {patch}×{patch} do not tile an image of {shape[0]}×{shape[1]}. "
                "Choose a patch that divides both sides, or another size of image."
            )
        patches = (shape[0] // patch) * (shape[1] // patch)
        self.projection = TokenLinear(patch * patch * shape[2], width, rng)
        self.class_token = normal(rng, (width,), variance=0.02**2)
        self.positions = normal(rng, (1 + patches, width), variance=0.2**2)
        self.shape, self.patch = tuple(shape), patch

    def forward(self, x: Array) -> tuple[Array, Backward]:
        if x.shape[1:] != self.shape:
            raise TinymatchError(
                f"This transformer has positions for images of shape {self.shape}, "
                f"not {x.shape[1:]}."
            )
        xp = backend.of(x)
        patches, cut_backward = cut_patches(x, self.patch)
        tokens, projection_backward = self.projection(patches)
        first = xp.broadcast_to(self.class_token.value, (len(x), 1, tokens.shape[2]))
        y = xp.concatenate([first, tokens], axis=1) + self.positions.value

        def backward(dy: Array) -> Array:
            self.positions.grad += dy.sum(axis=0)  # every image used the same ones
            self.class_token.grad += dy[:, 0].sum(axis=0)
            return cut_backward(projection_backward(dy[:, 1:]))

        return y, backward
