"""TADAM: a gradient through two passes.

FiLM is y = γ ⊙ x + β, so dx = γ ⊙ dy, dγ = Σ dy ⊙ x and dβ = Σ dy, each sum over one task's pixels.

γ and β are not weights but outputs: γ = 1 + γ0 · v(c̄), where c̄ is the mean prototype from a
plain pass of the same encoder. So the backward pass runs

    loss → conditioned pass → dγ, dβ → task network → dc̄ → plain pass

and the encoder's weights collect a gradient from each pass.

Now dv = γ0 · dγ, and γ0 starts at 0. On a new model, everything behind γ0 has a true gradient of
zero, and any backward pass at all would be right. Move γ0 before checking.
"""

import numpy as np
import pytest

from data_tools import Episode
from tinymatch import Conv4, FewShotModel, Prototypes, check_gradients
from tinymatch.layers import Film
from tinymatch.models import TaskNetwork

FEW = {"elements": 1, "directions": 1}  # a model has many tensors: one random direction for each


@pytest.fixture
def model(rng):
    encoder = Conv4(1, rng, width=3, last_relu=False, conditionable=True)
    return FewShotModel(encoder, Prototypes(), TaskNetwork(3, encoder.film_widths, rng))


@pytest.fixture
def episode(rng):
    labels = np.array([[0, 1], [1, 0]])
    return Episode(rng.random((2, 2, 16, 16, 1)), labels, rng.random((2, 2, 16, 16, 1)), labels, 2)


def test_film(rng):
    film = Film(rng.standard_normal((2, 3)), rng.standard_normal((2, 3)))
    assert check_gradients(film, rng.standard_normal((4, 2, 2, 3)))


def test_at_the_start_only_the_gains_learn(model, episode):
    model.loss(episode)[1]()
    for name, parameter in model.task_network.parameters().items():
        assert parameter.grad.any() == name.endswith("gain"), name


def test_both_passes(model, episode):
    for generator in model.task_network.gammas + model.task_network.betas:
        generator.gain.value[...] = 0.5
    report = check_gradients(model.loss, episode, **FEW)
    assert report
    assert not any(tensor.zero for tensor in report.tensors)
