"""Running a layer on both engines, and comparing all that comes out."""

import copy

import numpy as np
import pytest

from tinymatch.fast import accelerate
from tinymatch.layers import Film


class Engines:
    """A session-wide fixture, so that Hypothesis's tests can use it too."""

    @staticmethod
    def unsettle(layer, rng, dtype=np.float64):
        """Leave no array at its starting value. About half of the γ become negative."""
        for name, buffer in layer.to(dtype=dtype).state().items():
            if name.endswith("running_variance"):
                buffer.value[...] = rng.uniform(0.5, 2, buffer.value.shape)
            elif buffer.value.ndim < 2:
                buffer.value[...] = rng.standard_normal(buffer.value.shape)
        return layer

    @staticmethod
    def films(encoder, tasks, rng):
        return [Film(*rng.standard_normal((2, tasks, width))) for width in encoder.film_widths]

    @staticmethod
    def run(layer, x, **options):
        """The output, every gradient and the state after one forward and backward pass."""
        y, backward = layer(x, **options)
        dx = backward(np.random.default_rng(1).standard_normal(y.shape).astype(y.dtype))
        results = {"y": y, "dx": dx} | layer.arrays()
        for k, owner in enumerate([layer, *options.get("films", [])]):
            results |= {f"d{k}.{name}": p.grad.copy() for name, p in owner.parameters().items()}
        return results

    def both(self, layer, x, input_gradient=True, **options):
        """What the fast engine gives and what the reference does, each on its own copy."""
        fast = accelerate(copy.deepcopy(layer), input_gradient=input_gradient)
        assert type(fast) is not type(layer)
        return [self.run(m, x, **copy.deepcopy(options)) for m in (fast, copy.deepcopy(layer))]

    @staticmethod
    def assert_close(fast, reference, tolerance=1e-8, but=()):
        """Each array to `tolerance` of its own largest value, or of 1 if that is smaller."""
        assert fast.keys() == reference.keys()
        for name in fast.keys() - set(but):
            ours, expected = fast[name], reference[name]
            assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype), name
            assert np.abs(ours - expected).max() <= tolerance * max(np.abs(expected).max(), 1), name


@pytest.fixture(scope="session")
def engines():
    return Engines()
