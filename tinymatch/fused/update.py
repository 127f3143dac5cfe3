"""Adam's and SGD's steps in one launch, and every tensor's clipping in three."""

from functools import cached_property

import numpy as np

from tinymatch.backend import Array
from tinymatch.fused.launch import MOST_VALUES, REALS, launch
from tinymatch.training.optimisers import SGD, Adam, Optimiser

STRIPS = 1024  # threads for each tensor


class KernelOptimiser(Optimiser):
    def clip(self, limit: float, each: bool = False) -> None:
        if not (each and self._suits_kernels()):
            return super().clip(limit, each)
        real, grads, starts = self.grads.dtype, self.grads, self._starts
        sums = self.xp.empty((len(self.parameters), STRIPS), real)
        launch("sum_squares", real, sums.size, grads, starts, sums, STRIPS)
        return launch(
            "clip_tensors", real, sums.size, grads, starts, sums.sum(axis=1), STRIPS, limit
        )

    def step(self, rate: float) -> None:
        if not self._suits_kernels():
            return super().step(rate)
        self.updates += 1
        return self._launch_step(rate)

    def _launch_step(self, rate: float) -> None:
        raise NotImplementedError

    def _suits_kernels(self) -> bool:
        self.hold()
        real = self.values.dtype
        alike = all(array.dtype == real for array in (self.grads, *self.memory.values()))
        return self.xp is not np and real in REALS and alike and self.values.size <= MOST_VALUES

    @cached_property
    def _starts(self) -> Array:
        """Where each tensor begins in the flat arrays, and where the last one ends."""
        sizes = [parameter.value.size for parameter in self.parameters]
        return self.xp.asarray(np.cumsum([0, *sizes], dtype=np.int32))


class KernelSGD(KernelOptimiser, SGD):
    def _launch_step(self, rate: float) -> None:
        arrays = self.values, self.grads, self.memory["velocity"]
        launch("sgd_step", self.values.dtype, self.values.size, *arrays, rate, self.momentum)


class KernelAdam(KernelOptimiser, Adam):
    def _launch_step(self, rate: float) -> None:
        arrays = self.values, self.grads, self.memory["mean"], self.memory["square"]
        paces = 1 - self.beta1, 1 - self.beta2
        biases = 1 - self.beta1**self.updates, 1 - self.beta2**self.updates
        real = self.values.dtype
        launch("adam_step", real, self.values.size, *arrays, rate, *paces, *biases, self.eps)
