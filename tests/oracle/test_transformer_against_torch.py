import numpy as np
import pytest

from tinymatch import layers, models

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
F = torch.nn.functional


def inside(p, prefix):
    return {name.removeprefix(f"{prefix}."): x for name, x in p.items() if name.startswith(prefix)}


def layer_norm(p, x):
    return F.layer_norm(x, x.shape[-1:], p["gamma"], p["beta"], eps=1e-6)


def attention(p, x, heads=2):
    """PyTorch's own layer, with our weights. It returns the output and the attention."""
    stock = torch.nn.MultiheadAttention(x.shape[-1], heads, batch_first=True).double()
    weights = {
        "in_proj_weight": p["qkv.weight"].T,
        "in_proj_bias": p["qkv.bias"],
        "out_proj.weight": p["output.weight"].T,
        "out_proj.bias": p["output.bias"],
    }
    return torch.func.functional_call(stock, weights, (x, x, x), {"average_attn_weights": False})


def patch_embedding(p, x, patch=2):
    kernel = p["projection.weight"].reshape(patch, patch, x.shape[-1], -1).permute(3, 2, 0, 1)
    grid = F.conv2d(x.permute(0, 3, 1, 2), kernel, p["projection.bias"], stride=patch)
    first = p["class_token"].expand(len(x), 1, -1)
    return torch.cat([first, grid.flatten(2).mT], 1) + p["positions"]


def block(p, x):
    heard, _ = attention(inside(p, "attention"), layer_norm(inside(p, "attention_norm"), x))
    x = x + p["attention_scale.gain"] * heard
    wide = F.linear(layer_norm(inside(p, "mlp_norm"), x), p["widen.weight"].T, p["widen.bias"])
    return x + p["mlp_scale.gain"] * F.linear(F.gelu(wide), p["narrow.weight"].T, p["narrow.bias"])


def test_gelu(agree, rng):
    agree(layers.gelu, lambda p, x: F.gelu(x), 3 * rng.standard_normal((4, 25)))


def test_layer_norm(agree, rng):
    agree(layers.LayerNorm(5), layer_norm, rng.standard_normal((2, 3, 5)))


def test_scaled_attention(agree, rng):
    def theirs(p, *qkv):
        return F.scaled_dot_product_attention(*qkv)

    agree(layers.scaled_attention, theirs, *rng.standard_normal((3, 2, 3, 5, 4)))


def test_self_attention(agree, rng):
    layer, x = layers.SelfAttention(6, 2, rng), rng.standard_normal((2, 5, 6))
    agree(layer, lambda p, x: attention(p, x)[0], x)
    _, weights = attention({k: torch.tensor(a) for k, a in layer.arrays().items()}, torch.tensor(x))
    np.testing.assert_allclose(layer.weights(x), weights.numpy())


def test_patch_embedding(agree, rng):
    layer = layers.PatchEmbedding((4, 6, 3), 2, 5, rng)
    agree(layer, patch_embedding, rng.standard_normal((2, 4, 6, 3)))


def test_block(agree, rng):
    agree(models.TransformerBlock(6, 2, rng), block, rng.standard_normal((2, 5, 6)))


def test_vision_transformer(agree, rng):
    def theirs(p, x):
        x = patch_embedding(inside(p, "embedding"), x)
        for k in range(2):
            x = block(inside(p, f"blocks.{k}"), x)
        return layer_norm(inside(p, "norm"), x)[:, 0]

    model = models.VisionTransformer((4, 6, 3), rng, patch=2, width=6, depth=2, heads=2)
    agree(model, theirs, rng.standard_normal((2, 4, 6, 3)))
