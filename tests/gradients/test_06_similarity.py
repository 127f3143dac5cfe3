"""# 6. Similarities, and the scale

Goes with [lesson 3](../../lessons/03_attention.ipynb) and
[lesson 9](../../lessons/09_metric_scaling.ipynb).

## The derivation

Each function here gives a score z for every pair of a query q and a support item s. We derive one
pair. A vector that takes part in many pairs gets the sum of their gradients. Lesson 3's z includes
the scale α. Here α = 1, until the scale becomes a layer of its own at the end.

### The dot product

z = q · s has slope s in q, and slope q in s. With the vectors as the rows of Q and S, the sums over
pairs are matrix products:

    dq = dz s        ds = dz q        dQ = dZ S        dS = dZᵀ Q

    >>> show_backward(dot)
    # tinymatch/layers/similarity.py
    def backward(dscores: Array) -> tuple[Array, Array]:
        return dscores @ support, dscores.swapaxes(-1, -2) @ query

### A vector of length 1

Let u = x / ℓ, where ℓ = ‖x‖ = √(Σ_k x_k²). Then ∂ℓ/∂x_j = x_j / ℓ = u_j. So x_j touches u_i
directly, if i = j, and through ℓ. With δ_ij for 1 if i = j and 0 otherwise:

    ∂u_i/∂x_j = δ_ij / ℓ − x_i u_j / ℓ² = (δ_ij − u_i u_j) / ℓ
    dx = (du − (du · u) u) / ℓ

That is du with its part along x removed: making x longer does not change u.

    >>> show_backward(normalise)
    # tinymatch/layers/similarity.py
    def backward(du: Array) -> Array:
        # Stretching x leaves u as it is, so the part of du along u is lost.
        return (du - u * (du * u).sum(axis=-1, keepdims=True)) / length

### The one-sided cosine

The Matching Networks paper's model normalises the support item alone: z = q · v, with v = s / ‖s‖.
Chain the two results above. The dot product gives dq = dz v and dv = dz q, so that dv · v = dz z.
Then

    dq = dz v        ds = dz (q − z v) / ‖s‖

Since z = ‖q‖ cos(q, s), the query's length multiplies all its scores, as a scale does. And dq has a
part along q, so training can change that length.

    >>> show_backward(one_sided_cosine)
    # tinymatch/layers/similarity.py
    def backward(dscores: Array) -> tuple[Array, Array]:
        dquery, dunit_support = dot_backward(dscores)
        return dquery, normalise_backward(dunit_support)

### The cosine

The usual, two-sided cosine normalises the query too, and then does the above. With u = q / ‖q‖:

    dq = dz (v − z u) / ‖q‖        ds = dz (u − z v) / ‖s‖

In the code, `scores_backward` is the one-sided cosine's backward pass.

    >>> show_backward(cosine)
    # tinymatch/layers/similarity.py
    def backward(dscores: Array) -> tuple[Array, Array]:
        dunit_query, dsupport = scores_backward(dscores)
        return normalise_backward(dunit_query), dsupport

### Distances

Larger scores must mean closer, so we negate. For z = −‖q − s‖² = −Σ_k (q_k − s_k)²:

    dq = 2 dz (s − q)        ds = −dq

Summed over the items, dq = 2 (Σ dz s − q Σ dz), and the first sum is the dot product's.

    >>> show_backward(squared_euclidean)
    # tinymatch/layers/similarity.py
    def backward(dscores: Array) -> tuple[Array, Array]:
        dquery, dsupport = dot_backward(dscores)
        dquery = 2 * (dquery - query * dscores.sum(axis=-1)[..., None])  # 2 Σ_s dscores (s − q)
        dsupport = 2 * (dsupport - support * dscores.sum(axis=-2)[..., None])
        return dquery, dsupport

For z = −‖q − s‖, multiply by the square root's slope, 1 / (2 ‖q − s‖):

    dq = dz (s − q) / ‖q − s‖

This gradient has the same length at any distance. At q = s it is 0 / 0, and the library takes 0.
`apart` is false there, and `squares_backward` is the backward pass just above.

    >>> show_backward(euclidean)
    # tinymatch/layers/similarity.py
    def backward(dscores: Array) -> tuple[Array, Array]:
        # (√z)′ = 1 / (2√z). Where q = s no direction is downhill: take the gradient as 0.
        dquery, dsupport = squares_backward(dscores * apart / (2 * distance))
        return dquery, dsupport

### The scale

y = α x, where α is an inverse **temperature**. The parameter is log α, so that α stays positive.
The slope of α in log α is α, so the slope of y is α x, which is y:

    dx = α dy        d(log α) = Σ dy ⊙ y

    >>> show_backward(Scale)
    # tinymatch/layers/scale.py
    def backward(dy: Array) -> Array:
        if isinstance(self.log_alpha, Parameter):
            self.log_alpha.grad += (dy * y).sum()  # ∂y/∂log α = α x = y
        return alpha * dy

### The cosine classifier

y_k = α cos(x, w_k), with a fixed α. Each class's weights w_k take the place of a support item, so
the cosine's ds is their gradient.

    >>> show_backward(CosineClassifier)
    # tinymatch/layers/cosine_classifier.py
    def backward(dy: Array) -> Array:
        dx, dweight = cosine_backward(self.alpha * dy)
        self.weight.grad += dweight
        return dx

## An example

q = (3, 4) has length 5, and s = (2, 0) has length 2. With dz = 1:

    >>> q, s, dz = np.array([[3.0, 4.0]]), np.array([[2.0, 0.0]]), np.ones((1, 1))
    >>> z, backward = cosine(q, s)
    >>> show(z=z, dq=backward(dz)[0], ds=backward(dz)[1])
    z = [[0.6]]
    dq = [[0.128, -0.096]]
    ds = [[0, 0.4]]
    >>> z, backward = one_sided_cosine(q, s)
    >>> show(z=z, dq=backward(dz)[0], ds=backward(dz)[1])
    z = [[3]]
    dq = [[1, 0]]
    ds = [[0, 2]]

The cosine's dq is at right angles to q: 3 × 0.128 − 4 × 0.096 = 0. The one-sided cosine's is not.
"""

import numpy as np
import pytest

from printed import show, show_backward, show_question
from tinymatch import check_gradients
from tinymatch.layers import (
    CosineClassifier,
    Scale,
    cosine,
    dot,
    euclidean,
    normalise,
    one_sided_cosine,
    squared_euclidean,
)

"""## A wrong backward pass"""


def constant_length(x):
    length = np.linalg.norm(x)

    def backward(du):
        return du / length  # as if the length did not depend on x

    return x / length, backward


"""It keeps the part of du along x, and so asks for a change of length that can have no effect:

    >>> check_gradients(constant_length, np.array([3.0, 4.0]))
    Gradient check FAILED.
      x: relative error 4.6e-01. At [1] backward gives -0.2467357, and finite differences give
        -0.1460668.

## The checks
"""


@pytest.fixture
def pair(rng):
    return rng.standard_normal((2, 3, 4)), rng.standard_normal((2, 5, 4))  # two tasks


@pytest.mark.parametrize("metric", [dot, cosine, one_sided_cosine, squared_euclidean, euclidean])
def test_every_metric(metric, pair):
    assert check_gradients(metric, *pair)


def test_cosines_gradient_only_turns_a_vector(pair, rng):
    scores, backward = cosine(*pair)
    dquery, _ = backward(rng.standard_normal(scores.shape))
    np.testing.assert_allclose((dquery * pair[0]).sum(axis=-1), 0, atol=1e-10)


@pytest.mark.parametrize("metric", [cosine, euclidean])
def test_the_awkward_points_stay_finite(metric):
    # A ReLU can give an all-zero embedding, and a query can equal its prototype.
    x = np.array([[0, 0], [3, 4]], np.float32)
    scores, backward = metric(x, x)
    assert np.isfinite([scores, *backward(np.ones_like(scores))]).all()


def test_the_scale(rng):
    assert check_gradients(Scale(7), rng.standard_normal((3, 5)))


def test_the_cosine_classifier(rng):
    assert check_gradients(CosineClassifier(4, 3, rng, alpha=7), rng.standard_normal((5, 4)))


def test_the_one_sided_cosines_formula(rng):
    q, s = rng.standard_normal((2, 1, 4))
    v = s / np.linalg.norm(s)
    z, backward = one_sided_cosine(q, s)
    np.testing.assert_allclose(backward(np.ones((1, 1))), [v, (q - z * v) / np.linalg.norm(s)])


"""## Predict, then run

Make the example's query ten times as long: q = (30, 40). For each of the two cosines, say which of
z, dq and ds grow ten times, which shrink ten times, and which stay as they were.
"""

if __name__ == "__main__":
    show_question(__file__)
    for metric in cosine, one_sided_cosine:
        z, backward = metric(np.array([[30.0, 40.0]]), np.array([[2.0, 0.0]]))
        dq, ds = backward(np.ones((1, 1)))
        print(metric.__name__)
        show(z=z, dq=dq, ds=ds)
