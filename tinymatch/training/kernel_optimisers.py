"""The fused engine's optimisers. Adam and SGD take a step in one launch, and Muon in a few."""

from functools import cached_property

import numpy as np

from tinymatch.backend import Array
from tinymatch.fused import Replay, update
from tinymatch.shortcuts import is_unchanged
from tinymatch.training.optimisers import SGD, Adam, Muon, Optimiser, orthogonalise


class KernelOptimiser(Optimiser):
    def clip(self, limit: float, each: bool = False) -> None:
        if each and self._may_skip("clip"):
            update.clip_each(self.grads, self._starts, limit)
        else:
            super().clip(limit, each)

    def _may_skip(self, *methods: str) -> bool:
        """Can a kernel do the work of these methods of the textbook's optimiser?"""
        self.hold()
        arrays = self.values, self.grads, *self.memory.values()
        unchanged = is_unchanged(self, *methods) and is_unchanged(super(), *methods)
        return unchanged and update.can_update(*arrays)

    @cached_property
    def _starts(self) -> Array:
        sizes = [parameter.value.size for parameter in self.parameters]
        return self.xp.asarray(np.cumsum([0, *sizes], dtype=np.int32))


class KernelSGD(KernelOptimiser, SGD):
    def step(self, rate: float) -> None:
        if not self._may_skip("step", "direction"):
            return super().step(rate)
        self.updates += 1
        velocity = self.memory["velocity"]
        return update.sgd_step(self.values, self.grads, velocity, rate, self.momentum)


class KernelAdam(KernelOptimiser, Adam):
    def step(self, rate: float) -> None:
        if not self._may_skip("step", "direction", "direction_of"):
            return super().step(rate)
        self.updates += 1
        arrays = self.values, self.grads, self.memory["mean"], self.memory["square"]
        return update.adam_step(*arrays, rate, (self.beta1, self.beta2), self.updates, self.eps)


class ReplayedMuon(KernelOptimiser, Muon):
    def orthogonalise(self, matrix: Array) -> Array:
        if not is_unchanged(super(), "orthogonalise"):
            return super().orthogonalise(matrix)
        return self._replay(orthogonalise, matrix)

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self.xp)
