"""The transformer's layers give NumPy's values and gradients on CuPy."""

import numpy as np
import pytest

from tinymatch.backend import to_host
from tinymatch.checking.standin import as_cupy
from tinymatch.models import VisionTransformer


def test_both_passes(standin, rng):
    images, dy = rng.random((2, 4, 6, 3), np.float32), rng.random((2, 6), np.float32)
    model = VisionTransformer((4, 6, 3), rng, patch=2, width=6, depth=2, heads=2)
    results = []
    for xp in np, standin:
        y, backward = model.to(xp)(xp.asarray(images))
        arrays = y, backward(xp.asarray(dy)), *(p.grad for p in model.parameters().values())
        assert all(isinstance(a, xp.ndarray) and a.dtype == np.float32 for a in arrays)
        results.append([to_host(a) for a in arrays])
    np.testing.assert_equal(*results)


def test_the_real_cupy_has_the_special_functions():
    with as_cupy() as standin:
        names = list(vars(standin.special))
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    from cupyx.scipy import special

    for name in names:
        assert isinstance(getattr(special, name), cupy.ufunc), name
