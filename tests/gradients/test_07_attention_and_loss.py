"""Softmax, attention over labels, and the loss.

With a = softmax(s), ∂a_i/∂s_j = a_i (δ_ij − a_j), so  ds = a ⊙ (da − a · da).

The Matching Network answers P(y) = Σ_{i of class y} a_i, and its loss is

    −log P(y) = log Σ_all exp s_i − log Σ_{class y} exp s_i

The gradient of log Σ exp is softmax, so

    ds = (softmax over all items) − (softmax over class y's items alone)

that is, where the attention went, less where it should have gone. With one item a class, the
second term is a one-hot vector, and this is the familiar cross-entropy.
"""

import numpy as np
import pytest

from tinymatch import check_gradients
from tinymatch.layers import attend, attention_loss, class_means, logsumexp, one_hot, softmax

LABELS = one_hot(np.array([0, 1, 0, 2, 1]), way=3)  # five support items
CORRECT = LABELS.T  # three queries, of classes 0, 1 and 2


@pytest.mark.parametrize("function", [softmax, logsumexp])
def test_the_pieces(function, rng):
    assert check_gradients(function, rng.standard_normal((3, 5)))


def test_attention_over_labels(rng):
    assert check_gradients(attend, rng.standard_normal((3, 5)), LABELS)


def test_the_loss_is_minus_log_p(rng):
    scores = rng.standard_normal((3, 5))
    probabilities, _ = attend(scores, LABELS)
    assert attention_loss(scores, CORRECT)[0] == pytest.approx(
        -np.log(probabilities.diagonal()).mean()
    )
    assert check_gradients(attention_loss, scores, CORRECT)


def test_why_it_is_computed_in_log_space():
    scores, correct = np.array([[0, 200]], np.float32), np.array([[True, False]])
    assert softmax(scores)[0][0, 0] == 0  # P has rounded to 0, and its log is −∞
    loss, backward = attention_loss(scores, correct)
    assert loss == 200
    assert backward().tolist() == [[-1, 1]]


def test_prototypes_share_a_gradient_among_their_members(rng):
    # c = mean(members), so each of k members gets dc / k.
    assert check_gradients(class_means, rng.standard_normal((5, 4)), LABELS)
