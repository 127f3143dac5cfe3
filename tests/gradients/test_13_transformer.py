"""Self-attention, and the transformer. For one head, with a token in each row:

    S = Q Kᵀ / √d      A = softmax(S)      Y = A V

These are two matrix products and a softmax, whose backward passes we have. In reverse:

    dV = Aᵀ dY      dA = dY Vᵀ      dS = A ⊙ (dA − Σ_j dA_ij A_ij)
    dQ = dS K / √d      dK = dSᵀ Q / √d

Q, K and V all come from x, by one linear layer, so x earns the sum of three gradients. Splitting
into heads and cutting into patches only move numbers, and their backward passes move them back.

A block adds each branch to its input, y = x + f(x), so dx = dy + f's backward pass of dy. That
first term carries the gradient through any number of blocks unharmed.
"""

import numpy as np
import pytest

from tinymatch import TinymatchError, check_gradients
from tinymatch.checking.cases import unsettled
from tinymatch.layers import PatchEmbedding, SelfAttention, scaled_attention
from tinymatch.models import TransformerBlock, VisionTransformer


def test_one_head(rng):
    query, key, value = (rng.standard_normal(shape) for shape in ((2, 4), (5, 4), (5, 3)))
    assert check_gradients(scaled_attention, query, key, value)


@pytest.mark.parametrize("heads", [1, 3])
def test_self_attention(heads, rng):
    layer = unsettled(SelfAttention(6, heads, rng), rng)
    assert check_gradients(layer, rng.standard_normal((2, 4, 6)))


def test_the_keys_bias_has_no_gradient(rng):
    # It adds the same q · b to each of a query's scores, and softmax ignores a shift.
    layer = SelfAttention(6, 2, rng).to(dtype=np.float64)
    y, backward = layer(rng.standard_normal((2, 4, 6)))
    backward(rng.standard_normal(y.shape))
    query, key, value = np.abs(layer.qkv.bias.grad).reshape(3, 6).max(axis=1)
    assert key < 1e-12 < 0.01 < min(query, value)


def test_attention_does_not_know_the_order_of_its_tokens(rng):
    block, x, order = TransformerBlock(6, 2, rng), rng.standard_normal((1, 4, 6)), [2, 0, 3, 1]
    np.testing.assert_allclose(block.infer(x[:, order]), block.infer(x)[:, order])


def test_the_patch_embedding(rng):
    assert check_gradients(PatchEmbedding((4, 6, 2), 2, 3, rng), rng.standard_normal((2, 4, 6, 2)))


def test_the_block(rng):
    block = unsettled(TransformerBlock(4, 2, rng), rng)
    assert check_gradients(block, rng.standard_normal((2, 3, 4)), elements=20)


def test_the_whole_transformer(rng):
    model = unsettled(VisionTransformer((4, 4, 1), rng, patch=2, width=4, depth=2, heads=2), rng)
    assert check_gradients(model, rng.standard_normal((2, 4, 4, 1)), elements=1, directions=2)


def test_shapes_that_do_not_fit_are_named(rng):
    with pytest.raises(TinymatchError, match=r"width of 10 .* 4 attention heads"):
        SelfAttention(10, 4, rng)
    with pytest.raises(TinymatchError, match="3×3 do not tile an image of 28×28"):
        PatchEmbedding((28, 28, 1), 3, 4, rng)
    with pytest.raises(TinymatchError, match=r"\(4, 6, 1\), not \(6, 4, 1\)"):
        PatchEmbedding((4, 6, 1), 2, 4, rng)(np.zeros((1, 6, 4, 1)))
