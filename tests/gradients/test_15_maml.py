"""A gradient through gradient descent.

An inner step is θ′ = θ − a ∇L_S(θ). Its Jacobian is I − a H, where H is the Hessian of L_S, so a
gradient v with respect to θ′ becomes v − a H v with respect to θ. First order keeps v alone.

H v is how fast ∇L_S changes along v. Taylor's series with an imaginary step gives it outright:

    ∇L_S(θ + iεv) = ∇L_S(θ) + iε H v + O(ε²)
"""

import numpy as np
import pytest

import tinymatch as tm
from data_tools import sample_episode
from tinymatch.layers import Parameter, SupportNorm
from tinymatch.recipes import Inputs


@pytest.fixture
def episode(blobs, rng):
    return sample_episode(blobs.train, rng, way=3)


def maml(**settings):
    config = tm.preset(model="maml", width=4, inner_steps=3, inner_rate=0.1, **settings)
    return tm.build_model(config, Inputs((16, 16, 1)))


def test_norm_by_the_supports_statistics(rng):
    norm = SupportNorm(Parameter(rng.random(3)), Parameter(rng.random(3)), size=3)
    assert tm.check_gradients(norm, rng.standard_normal((5, 3)))


@pytest.mark.parametrize("encoder", ["conv4", "resnet12", "linear"])
def test_second_order_is_the_gradient(encoder, episode):
    assert tm.check_gradients(maml(encoder=encoder).loss, episode, elements=1, directions=1)


def test_first_order_is_not(episode):
    report = tm.check_gradients(maml(first_order=True).loss, episode, elements=1, directions=1)
    assert not report
    assert report.error > 0.1


def test_the_complex_step_keeps_its_digits_in_float32(episode):
    gradients = []
    for dtype in np.float32, np.float64:
        model = maml().to(dtype=dtype)
        model.loss(episode)[1]()
        gradients.append(np.concatenate([p.grad.ravel() for p in model.parameters().values()]))
    single, double = gradients
    assert single.dtype == np.float32
    assert np.linalg.norm(single - double) < 1e-3 * np.linalg.norm(double)
