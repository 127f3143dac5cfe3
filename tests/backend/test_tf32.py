"""The TF32 setting, on the stand-in's emulation of it."""

import numpy as np
import pytest

import tinymatch as tm
from tinymatch import backend, fused


def test_the_emulation_keeps_ten_bits_and_rounds_to_the_nearest(standin):
    x = standin.asarray(np.float32([[1 + 2**-10], [1 + 2**-12], [-1 - 3 * 2**-12]]))
    with backend.tf32(standin):
        y = x @ standin.ones((1, 1), dtype=np.float32)
    assert y.get().ravel().tolist() == [1 + 2**-10, 1, -1 - 2**-10]


def test_it_rounds_in_the_step_and_nowhere_else(standin, blobs, tiny):
    losses = []
    for tf32 in False, True, False:
        config = tiny.replace(backend="cupy", tf32=tf32)
        losses.append(float(tm.Trainer(tm.build_model(config, blobs), blobs, config).step()))
    assert losses[0] == losses[2] != losses[1]
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


def test_numpy_ignores_it(blobs, tiny):
    usual, asked = (
        tm.Trainer(tm.build_model(tiny, blobs), blobs, tiny.replace(tf32=tf32)).step()
        for tf32 in (False, True)
    )
    assert usual == asked


def test_the_self_check_is_not_misled_by_it(standin, compiler):
    with backend.tf32(standin):  # as with CUPY_TF32=1
        assert fused.is_trusted(standin)
