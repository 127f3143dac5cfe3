import numpy as np
import pytest

from tinymatch.layers import AttLSTM, attention_loss, cosine, keep_nearest, one_hot, read


def test_keep_nearest():
    scores = np.array([[3, 1, 2.0]])
    assert keep_nearest(scores, 2).tolist() == [[3, -np.inf, 2]]
    assert keep_nearest(scores, 9).tolist() == scores.tolist()


@pytest.mark.parametrize(("way", "floor"), [(5, 0.905), (20, 2.078)])
def test_an_unscaled_cosine_has_a_loss_floor_and_a_scaled_one_has_not(way, floor):
    scores, _ = cosine(np.eye(way), np.eye(way))  # the best that a ReLU's outputs can do
    correct = one_hot(np.arange(way), way)
    assert attention_loss(scores, correct)[0] == pytest.approx(floor, abs=5e-4)
    assert attention_loss(20 * scores, correct)[0] < 1e-6


def test_a_read_is_an_average_of_support_items(rng):
    support = np.tile(rng.standard_normal(4), (1, 3, 1))
    r, _ = read(rng.standard_normal((1, 2, 4)), support)
    np.testing.assert_allclose(r, support[:, :2])


def test_the_attlstm_keeps_its_skip_connection(rng):
    query, support = rng.standard_normal((1, 2, 4)), rng.standard_normal((1, 3, 4))
    np.testing.assert_equal(AttLSTM(4, rng, steps=0).infer(query, support), query)
    silent = AttLSTM(4, rng)
    silent.cell.linear.weight.value[...] = 0
    np.testing.assert_equal(silent.infer(query, support), query)
