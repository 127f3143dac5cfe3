"""The checker must fail each of these, and say something that helps."""

import numpy as np
import pytest

from tinymatch import Layer, Parameter, check_gradients
from tinymatch.layers import BatchNorm, relu, softmax


class Buggy(Layer):
    """y = x W, with `slip` applied to the right dW."""

    def __init__(self, size, slip=lambda dw: dw):
        self.weight = Parameter(np.random.default_rng(1).standard_normal((size, size)))
        self.slip = slip

    def forward(self, x):
        def backward(dy):
            self.weight.grad += self.slip(x.T @ dy)
            return dy @ self.weight.value.T

        return x @ self.weight.value, backward


def one_wrong_element(dw):
    dw[3, 1] += 0.5
    return dw


@pytest.mark.parametrize("size", [4, 40], ids=["by element", "by direction"])
@pytest.mark.parametrize(
    ("slip", "said"),
    [
        (lambda dw: -dw, "sign is wrong"),
        (lambda dw: 2 * dw, "constant factor: 2 times"),
        (lambda dw: dw / 5, "0.2 (1/5)"),
        (lambda dw: dw * 1.0001, "1.0001 times"),
        (lambda dw: dw.T, "transposed"),
        (lambda dw: 0 * dw, "all zeros"),
        (lambda dw: dw * np.nan, "NaN"),
        (one_wrong_element, "At [3, 1] backward gives"),
    ],
)
def test_a_slip_is_found_and_named(size, slip, said, rng):
    x = rng.standard_normal((3, size))
    assert check_gradients(Buggy(size), x)
    [problem] = check_gradients(Buggy(size, slip), x).problems
    assert problem.startswith("weight: ")
    assert said in problem


def test_both_values_are_given():
    def square(x):
        return x * x, lambda dy: dy * 2 * x * np.array([1, 3])

    [problem] = check_gradients(square, np.array([1.0, 2.0])).problems
    analytic, numerical = (
        float(problem.split(w)[1].split()[0].strip(",.")) for w in ("gives", "give ")
    )
    assert "x: " in problem
    assert "At [1]" in problem
    assert analytic / numerical == pytest.approx(3)


def test_gradients_in_the_wrong_order(rng):
    def multiply(a, b):
        return a * b, lambda dy: (dy * a, dy * b)

    assert "out of order" in str(check_gradients(multiply, *rng.standard_normal((2, 5))))


def test_zeros_do_not_pass_for_softmax(rng):
    def lazy(x):
        return softmax(x)[0], lambda dy: 0 * dy

    assert not check_gradients(lazy, rng.standard_normal((3, 4)))


def test_batch_statistics_treated_as_constants(rng):
    def naive(x):
        return BatchNorm(3)(x, training=True)[0], lambda dy: dy / x.std(axis=0)

    assert not check_gradients(naive, rng.standard_normal((50, 3)))


def test_a_tiny_function_does_not_hide_under_the_floor(rng):
    assert not check_gradients(lambda x: (1e-12 * x, lambda dy: 2e-12 * dy), rng.random(5))


def test_a_kink_nearby_does_not_excuse_a_bug_elsewhere():
    def leaky(x):
        return relu(x)[0], lambda dy: dy

    report = check_gradients(leaky, np.array([0, -1, 1, 2, 3, 4.0]))
    assert report.kinks == 1
    assert "At [1]" in str(report)


def test_an_overwritten_gradient(rng):
    class Overwrites(Buggy):
        def forward(self, x):
            y, backward = super().forward(x)
            return y, lambda dy: (self.weight.grad.fill(0), backward(dy))[1]

    assert "Write +=" in str(check_gradients(Overwrites(3), rng.standard_normal((2, 3))))


def test_a_cache_on_the_layer(rng):
    class Caches(Layer):
        def forward(self, x):
            self.x = x
            return x * x, lambda dy: 2 * self.x * dy

    assert "in the closure" in str(check_gradients(Caches(), rng.standard_normal(4)))


@pytest.mark.parametrize(
    ("forward", "said"),
    [
        (lambda x: x, "must return a pair"),
        (lambda x: (x, lambda dy: None), "one gradient for each float input"),
        (lambda x: (x, lambda dy: (dy, dy)), "returned 2"),
        (lambda x: (x, lambda dy: dy.T), "has shape (3, 2). It is transposed"),
        (lambda x: (x.astype(np.float32), lambda dy: dy), "turned float64 into float32"),
        (lambda x: (x * np.random.default_rng().random(), lambda dy: dy), "random seed"),
    ],
)
def test_a_pair_of_the_wrong_form(forward, said, rng):
    report = check_gradients(forward, rng.standard_normal((2, 3)))
    assert not report
    assert said in str(report)


def test_nothing_to_check_is_not_a_pass():
    assert not check_gradients(relu, np.arange(4))


def test_a_true_zero_passes_and_is_pointed_out(rng):
    def shifted(x, shift):
        y, backward = softmax(x + shift)
        return y, lambda dy: (backward(dy), np.zeros(1))

    report = check_gradients(shifted, rng.standard_normal(4), np.ones(1))
    assert report
    assert "zero for shift" in str(report)


def test_the_layer_and_inputs_are_left_as_they_were(rng):
    layer, x = BatchNorm(3), rng.standard_normal((5, 3))
    layer.gamma.grad += 7
    arrays, value, original = layer.arrays(), layer.gamma.value, x.copy()
    assert check_gradients(layer, x, training=True)
    np.testing.assert_equal(layer.arrays(), arrays)
    np.testing.assert_equal(x, original)
    assert layer.gamma.value is value
    assert layer.gamma.grad.tolist() == [7, 7, 7]
