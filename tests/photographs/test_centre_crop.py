"""Photographs of any size and shape become the square in their middle."""

import numpy as np
import pytest
from PIL import Image

from data_tools import DataError
from data_tools.centre_crop import CentreCrop

prepare = CentreCrop()


@pytest.mark.parametrize("shape", [(1, 1), (1, 100_000), (100_000, 2), (3, 5, 3), (300, 200, 4)])
def test_any_shape_gives_the_square(shape):
    square = prepare(np.full(shape, 255, np.uint8))
    np.testing.assert_array_equal(square, np.full((224, 224, 3), 255, np.uint8), strict=True)


def test_at_the_right_size_it_only_crops(rng):
    picture = rng.integers(256, size=(256, 401, 3), dtype=np.uint8)
    np.testing.assert_array_equal(prepare(picture), picture[16:240, 88:312])


def test_a_huge_jpeg_is_decoded_smaller_and_looks_the_same(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("data_tools.centre_crop.DETAIL", 512)
    picture = Image.fromarray(rng.integers(256, size=(12, 16, 3), dtype=np.uint8))
    picture.resize((1600, 1200)).save(file := tmp_path / "huge.jpg")
    with Image.open(file) as whole:
        apart = np.abs(prepare(file).astype(int) - prepare(whole))
    assert 0 < apart.mean() < 0.5


def test_unusable_files_are_named(tmp_path):
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(DataError, match=r"empty\.jpg: The file is empty"):
        prepare.each([tmp_path / "empty.jpg"])
