"""The loss, −log P(true class), computed without ever forming P, which can round to zero."""

import math

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward
from tinymatch.layers.softmax import logsumexp


def attention_loss(scores: Array, correct: Array) -> tuple[Array, Backward]:
    """The mean over queries of logsumexp(all scores) − logsumexp(the true class's scores).

    `scores` is (..., items), and the booleans `correct` mark the items of the query's own class.
    With one correct item a query, this is the usual softmax cross-entropy.
    """
    xp = backend.of(scores)
    log_all, all_backward = logsumexp(scores)
    log_true, true_backward = logsumexp(xp.where(correct, scores, -np.inf))
    queries = math.prod(scores.shape[:-1])

    def backward(dloss: Array = 1.0) -> Array:
        # dscores = (attention over all items − attention over the correct items) / queries
        share = xp.ones_like(log_all) * (dloss / queries)
        return all_backward(share) - true_backward(share)

    return (log_all - log_true).mean(), backward
