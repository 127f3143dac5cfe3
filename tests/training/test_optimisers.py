import numpy as np
import pytest

from tinymatch import Parameter
from tinymatch.training import SGD, Adam, Muon
from tinymatch.training.fast_adam import FastAdam


@pytest.fixture
def parameters():
    bias, weight = Parameter(np.ones(2)), Parameter(np.ones((1, 2)))
    bias.grad[...], weight.grad[...] = [0.3, 0.4], [30, 40]
    return bias, weight


def test_adams_first_step_has_the_rates_size_whatever_the_gradients(parameters):
    Adam(parameters).step(0.1)
    for parameter in parameters:
        np.testing.assert_allclose(parameter.value, 0.9)
        assert not parameter.grad.any()


def test_momentum_keeps_moving_without_a_gradient(parameters):
    optimiser = SGD(parameters, momentum=0.5)
    optimiser.step(1)
    optimiser.step(1)
    np.testing.assert_allclose(parameters[0].value, [1 - 1.5 * 0.3, 1 - 1.5 * 0.4])


def test_clipping_each_tensor_spares_the_small(parameters):
    SGD(parameters).clip(1, each=True)
    np.testing.assert_allclose(parameters[0].grad, [0.3, 0.4])
    np.testing.assert_allclose(parameters[1].grad, [[0.6, 0.8]])


def test_decay_acts_on_weights_only(parameters):
    SGD(parameters).decay(0.5)
    np.testing.assert_allclose(parameters[0].grad, [0.3, 0.4])
    np.testing.assert_allclose(parameters[1].grad, [[30.5, 40.5]])


def test_so_does_shrinking(parameters):
    Adam(parameters).shrink(0.25)
    np.testing.assert_allclose(parameters[0].value, 1)
    np.testing.assert_allclose(parameters[1].value, 0.75)


def test_muon_evens_out_a_hidden_filters_singular_values_and_is_adam_elsewhere(rng):
    u, _, vt = np.linalg.svd(rng.standard_normal((36, 4)), full_matrices=False)
    hidden, first = Parameter(np.zeros((3, 3, 4, 4))), Parameter(np.zeros((3, 3, 1, 4)))
    hidden.grad[...] = (u * [100, 20, 5, 1] @ vt).reshape(3, 3, 4, 4)
    first.grad[...] = 7
    Muon([first, hidden]).step(0.1)

    step = u.T @ hidden.value.reshape(36, 4) @ vt.T / (-0.1 * 0.4 * 6)  # in the gradient's own axes
    np.testing.assert_allclose(step, np.diag(step.diagonal()), atol=1e-9)
    assert 0.65 < step.diagonal().min() < step.diagonal().max() < 1.25
    np.testing.assert_allclose(first.value, -0.1)


def test_adam_in_slabs_gives_the_very_same_numbers(rng):
    start, gradients = rng.standard_normal((2, 3, 250_001)).astype(np.float32)
    plain, slabbed = Adam([Parameter(start[0].copy())]), FastAdam([Parameter(start[0].copy())])
    for gradient in gradients:
        for optimiser in plain, slabbed:
            optimiser.grads += gradient
            optimiser.step(0.1)
    np.testing.assert_equal([slabbed.values, slabbed.memory], [plain.values, plain.memory])
