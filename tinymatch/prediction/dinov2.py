"""Put DINOv2's weights (Oquab et al. 2023), as `transformers` saves them, into our layers."""

import math
from collections.abc import Iterator

import numpy as np

from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.models import VisionTransformer

HEAD_WIDTH = 64  # in every DINOv2. The file does not say how many heads there are.
PIXEL_MEAN, PIXEL_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's
PROJECTION = "embeddings.patch_embeddings.projection"


def from_published(published: dict[str, Array], size: int) -> VisionTransformer:
    """A transformer for size×size images in [0, 1], as wide and deep as the arrays are.

    Each array is taken out of `published` as it is used, so that two copies are never held.
    """
    published.pop("embeddings.mask_token", None)  # only its training used this
    depth = sum(name.endswith(".norm1.weight") for name in published)
    try:
        width, _, patch, _ = published[f"{PROJECTION}.weight"].shape
        arrays = dict(_embedding(published, size // patch)) | dict(_norm(published, "layernorm"))
        for k in range(depth):
            block = _block(published, f"encoder.layer.{k}")
            arrays |= {f"blocks.{k}.{name}": array for name, array in block}
    except KeyError as error:
        raise TinymatchError(f"it lacks {error.args[0]}.") from None
    except (ValueError, IndexError) as error:
        raise TinymatchError(f"an array has the wrong shape ({error}).") from None
    if published:
        raise TinymatchError(f"it has {min(published)}, which our transformer lacks.")

    heads, rng = max(1, width // HEAD_WIDTH), np.random.default_rng(0)
    encoder = VisionTransformer((size, size, 3), rng, patch, width, depth, heads)
    encoder.load_arrays(arrays)
    return encoder


def bicubic(before: int, after: int) -> Array:
    """The matrix (after, before) that resizes one axis, as PyTorch's bicubic interpolation does.

    Pillow's differs: its kernel has another slope, and widens when it shrinks a picture.
    """
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)  # the four nearest
    t, a = np.abs(taps - centres[:, None]), -0.75  # Keys's kernel, with slope a at t = 1
    weights = np.where(t <= 1, ((a + 2) * t - (a + 3)) * t * t + 1, a * (t - 1) * (t - 2) ** 2)
    matrix = np.zeros((after, before))
    np.add.at(matrix, (np.arange(after)[:, None], taps.clip(0, before - 1)), weights)
    return matrix


def _embedding(published: dict[str, Array], side: int) -> Iterator[tuple[str, Array]]:
    """The patch embedding, for a grid of side×side patches."""
    # It expects (x − μ) / σ. That is linear too, so it can go into W and b.
    kernel = published.pop(f"{PROJECTION}.weight").transpose(0, 2, 3, 1) / PIXEL_DEVIATION
    shift = (kernel @ PIXEL_MEAN).sum(axis=(1, 2))
    yield "embedding.projection.weight", kernel.reshape(len(kernel), -1).T
    yield "embedding.projection.bias", published.pop(f"{PROJECTION}.bias") - shift
    yield "embedding.class_token", published.pop("embeddings.cls_token").ravel()

    # The positions were learned for a finer grid, of 37×37.
    first, grid = np.split(published.pop("embeddings.position_embeddings")[0], [1])
    stored = math.isqrt(len(grid))
    resize = bicubic(stored, side)
    yield "embedding.positions", np.concatenate([first, np.kron(resize, resize) @ grid])


def _block(published: dict[str, Array], prefix: str) -> Iterator[tuple[str, Array]]:
    for kind in "weight", "bias":  # PyTorch keeps Wᵀ
        parts = (f"{prefix}.attention.attention.{p}.{kind}" for p in ("query", "key", "value"))
        yield f"attention.qkv.{kind}", np.concatenate([published.pop(name) for name in parts]).T
        yield f"attention.output.{kind}", published.pop(f"{prefix}.attention.output.dense.{kind}").T
        yield f"widen.{kind}", published.pop(f"{prefix}.mlp.fc1.{kind}").T
        yield f"narrow.{kind}", published.pop(f"{prefix}.mlp.fc2.{kind}").T
    for number, branch in enumerate(("attention", "mlp"), 1):
        yield from _norm(published, f"{prefix}.norm{number}", f"{branch}_norm")
        yield f"{branch}_scale.gain", published.pop(f"{prefix}.layer_scale{number}.lambda1")


def _norm(
    published: dict[str, Array], theirs: str, ours: str = "norm"
) -> Iterator[tuple[str, Array]]:
    yield f"{ours}.gamma", published.pop(f"{theirs}.weight")
    yield f"{ours}.beta", published.pop(f"{theirs}.bias")
