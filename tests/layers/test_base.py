import weakref

import numpy as np
import pytest

from tinymatch import Layer, Sequential, TinymatchError
from tinymatch.layers import BatchNorm, Linear, relu


def test_arrays_have_dotted_names_and_a_shared_one_has_one(rng):
    shared = Linear(2, 2, rng)
    chain = Sequential(shared, relu, BatchNorm(2), shared)
    assert list(chain.parameters()) == [
        "steps.0.weight",
        "steps.0.bias",
        "steps.2.gamma",
        "steps.2.beta",
    ]
    assert chain.state().keys() - chain.parameters().keys() == {
        "steps.2.running_mean",
        "steps.2.running_variance",
    }


def test_weights_that_do_not_fit_change_nothing(rng):
    layer = Linear(2, 3, rng)
    before = layer.arrays()
    with pytest.raises(TinymatchError, match=r"bias of shape \(3,\), and they have shape \(4,\)"):
        layer.load_arrays({"weight": np.zeros((2, 3)), "bias": np.zeros(4)})
    np.testing.assert_equal(layer.arrays(), before)


def test_only_training_moves_the_running_statistics(rng):
    chain, x = Sequential(Linear(2, 2, rng), BatchNorm(2)), rng.standard_normal((5, 2))
    chain(x)
    assert not chain.steps[1].running_mean.value.any()
    chain(x, training=True)
    assert chain.steps[1].running_mean.value.all()


def test_inference_drops_each_closure_as_it_goes():
    closures, alive = [], []

    class Watched(Layer):
        def forward(self, x):
            alive.append(sum(ref() is not None for ref in closures))

            def backward(dy):
                return dy

            closures.append(weakref.ref(backward))
            return x, backward

    Sequential(Watched(), Watched(), Watched()).infer(np.ones(1))
    assert alive == [0, 0, 0]
