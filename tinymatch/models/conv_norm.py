"""The unit that both image encoders are made of."""

import numpy as np

from tinymatch.backend import Array
from tinymatch.layers import Backward, BatchNorm, Conv, Film, Layer, Sequential


class ConvNorm(Layer):
    """Convolution, batch norm and, in a task-conditioned pass, FiLM.

    A conditioned pass sees other activations than a plain one, so a `conditionable` unit keeps a
    second set of running statistics for it. Both passes share batch norm's γ and β.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        rng: np.random.Generator,
        kernel: int = 3,
        conditionable: bool = False,
    ) -> None:
        self.conv = Conv(inputs, outputs, rng, kernel)
        self.norm = self.conditioned_norm = BatchNorm(outputs)
        if conditionable:
            self.conditioned_norm = BatchNorm(outputs)
            self.conditioned_norm.gamma = self.norm.gamma
            self.conditioned_norm.beta = self.norm.beta

    def forward(
        self, x: Array, film: Film | None = None, conditioned: bool = False, training: bool = False
    ) -> tuple[Array, Backward]:
        """`conditioned` marks a conditioned pass in which this unit has no FiLM of its own."""
        norm = self.conditioned_norm if conditioned or film else self.norm
        steps = [self.conv, norm, film] if film else [self.conv, norm]
        return Sequential(*steps)(x, training=training)
