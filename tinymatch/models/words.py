"""The sentence encoder of the one-shot word task."""

import numpy as np

from tinymatch.layers import Embedding, PositionSum, Sequential


class WordEncoder(Sequential):
    """The token ids around a blank (n, positions) -> (n, width).

    Each token is looked up, weighted by its place relative to the blank, and summed.
    """

    def __init__(self, tokens: int, positions: int, width: int, rng: np.random.Generator) -> None:
        super().__init__(Embedding(tokens, width, rng), PositionSum(positions, width))
