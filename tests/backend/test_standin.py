"""The stand-in is only worth having if it is strict."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    "slip",
    [
        lambda cp, x: np.asarray(x),
        lambda cp, x: np.exp(x),
        lambda cp, x: np.concatenate([x, x]),
        lambda cp, x: x + np.ones(3),
        lambda cp, x: np.ones(3) * x,
        lambda cp, x: np.ones(3) @ x,
        lambda cp, x: x[np.arange(2)],
        lambda cp, x: np.ones(3)[x.argmax()],
        lambda cp, x: cp.exp(np.ones(3)),
        lambda cp, x: cp.stack([x, np.ones(3)]),
        lambda cp, x: x.__setitem__(..., np.ones(3)),
        lambda cp, x: x.max(initial=0),
        lambda cp, x: cp.errstate(),
    ],
)
def test_it_refuses(standin, slip):
    with pytest.raises((TypeError, AttributeError, IndexError)):
        slip(standin, standin.ones(3))


def test_it_counts_every_way_of_reading_a_value(standin):
    total = standin.ones(3).sum()
    assert isinstance(total, standin.ndarray)
    assert standin.counts["to_host"] == 0
    assert (float(total), int(total), bool(total), f"{total:.0f}", total.get()) == (3, 3, 1, "3", 3)
    assert standin.counts["to_host"] == 5


@pytest.mark.parametrize(
    ("work", "launches"),
    [
        (lambda cp, x: x.reshape(6, 4).T[1:], 0),
        (lambda cp, x: cp.ascontiguousarray(x), 0),
        (lambda cp, x: x.swapaxes(0, 1).reshape(6, 4), 1),  # a copy
        (lambda cp, x: cp.stack([x, x, x]), 3),
        (lambda cp, x: x[0] @ x[1].T, 1),
        (lambda cp, x: x @ x.swapaxes(1, 2), 2),
    ],
)
def test_it_counts_the_launches_that_an_operation_hides(standin, work, launches):
    x = standin.ones((2, 3, 4))
    standin.counts.clear()
    work(standin, x)
    assert standin.counts["launches"] == launches
