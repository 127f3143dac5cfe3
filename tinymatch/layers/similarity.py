"""How alike each query is to each support item. Larger is closer, so distances are negated.

Each function maps query (..., q, d) and support (..., s, d) to scores (..., q, s).
"""

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward

EPS = 1e-12  # under each square root, so that a zero vector or distance has a finite gradient


def dot(query: Array, support: Array) -> tuple[Array, Backward]:
    """q · s."""

    def backward(dscores: Array) -> tuple[Array, Array]:
        return dscores @ support, dscores.swapaxes(-1, -2) @ query

    return query @ support.swapaxes(-1, -2), backward


def normalise(x: Array) -> tuple[Array, Backward]:
    """u = x / ‖x‖."""
    length = backend.of(x).sqrt((x * x).sum(axis=-1, keepdims=True) + EPS)
    u = x / length

    def backward(du: Array) -> Array:
        # Stretching x leaves u as it is, so the part of du along u is lost.
        return (du - u * (du * u).sum(axis=-1, keepdims=True)) / length

    return u, backward


def one_sided_cosine(query: Array, support: Array) -> tuple[Array, Backward]:
    """q · s / ‖s‖. The query's length acts as a learned temperature."""
    unit_support, normalise_backward = normalise(support)
    scores, dot_backward = dot(query, unit_support)

    def backward(dscores: Array) -> tuple[Array, Array]:
        dquery, dunit_support = dot_backward(dscores)
        return dquery, normalise_backward(dunit_support)

    return scores, backward


def cosine(query: Array, support: Array) -> tuple[Array, Backward]:
    """q · s / (‖q‖ ‖s‖)."""
    unit_query, normalise_backward = normalise(query)
    scores, scores_backward = one_sided_cosine(unit_query, support)

    def backward(dscores: Array) -> tuple[Array, Array]:
        dunit_query, dsupport = scores_backward(dscores)
        return normalise_backward(dunit_query), dsupport

    return scores, backward


def squared_euclidean(query: Array, support: Array) -> tuple[Array, Backward]:
    """−‖q − s‖² = 2 q · s − ‖q‖² − ‖s‖², which needs no (q, s, d) array of differences."""
    products, dot_backward = dot(query, support)
    query_squares = (query * query).sum(axis=-1)[..., :, None]
    support_squares = (support * support).sum(axis=-1)[..., None, :]

    def backward(dscores: Array) -> tuple[Array, Array]:
        dquery, dsupport = dot_backward(dscores)
        dquery = 2 * (dquery - query * dscores.sum(axis=-1)[..., None])  # 2 Σ_s dscores (s − q)
        dsupport = 2 * (dsupport - support * dscores.sum(axis=-2)[..., None])
        return dquery, dsupport

    return 2 * products - query_squares - support_squares, backward


def euclidean(query: Array, support: Array) -> tuple[Array, Backward]:
    """−‖q − s‖."""
    xp = backend.of(query)
    minus_squares, squares_backward = squared_euclidean(query, support)
    apart = minus_squares < 0  # rounding can put a distance of zero on either side
    distance = xp.sqrt(EPS - minus_squares * apart)

    def backward(dscores: Array) -> tuple[Array, Array]:
        # (√z)′ = 1 / (2√z). Where q = s no direction is downhill: take the gradient as 0.
        dquery, dsupport = squares_backward(dscores * apart / (2 * distance))
        return dquery, dsupport

    return -distance, backward
