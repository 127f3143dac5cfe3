"""PyTorch as a second opinion, on values as well as gradients."""

import numpy as np
import pytest


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture
def agree(torch, rng):
    """agree(ours, theirs, *inputs): the same outputs and gradients, in float64.

    `theirs(p, *inputs)` gets a copy of our layer's arrays, by name, as p. Any running statistics
    that it updates must end equal to ours.
    """

    def check(ours, theirs, *inputs, layer=None, **options):
        state, parameters = {}, {}
        if layer := layer or (ours if hasattr(ours, "state") else None):
            state, parameters = layer.to(dtype=np.float64).state(), layer.parameters()
        for buffer in state.values():  # off the starting zeros and ones
            buffer.value += rng.uniform(-0.3, 0.3, buffer.value.shape)
        p = {k: torch.tensor(b.value, requires_grad=k in parameters) for k, b in state.items()}
        tensors = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in inputs]

        (outputs, backward), expected = ours(*inputs, **options), theirs(p, *tensors)
        outputs, expected = as_tuple(outputs), as_tuple(expected)
        upstream = [np.asarray(rng.standard_normal(np.shape(y))) for y in outputs]
        gradients = as_tuple(backward(*upstream))
        torch.autograd.backward(expected, [torch.tensor(dy) for dy in upstream])

        pairs = [
            *zip(outputs, expected, strict=True),
            *zip(gradients, [x.grad for x in tensors if x.requires_grad], strict=True),
            *((parameter.grad, p[name].grad) for name, parameter in parameters.items()),
            *((buffer.value, p[name]) for name, buffer in state.items()),
        ]
        for actual, desired in pairs:
            np.testing.assert_allclose(actual, desired.detach().numpy(), rtol=1e-7, atol=1e-9)

    return check


def as_tuple(x):
    return () if x is None else x if isinstance(x, tuple) else (x,)
