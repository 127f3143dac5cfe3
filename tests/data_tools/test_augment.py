"""New classes, warps against SciPy's, and loading."""

import numpy as np
import pytest
from scipy import ndimage

from data_tools import (
    Augmentation,
    DataError,
    Split,
    gather,
    load_episode,
    load_items,
    random_affines,
    warp,
    with_mirrors,
    with_rotations,
)
from data_tools.augment import Distortions, _moved_lines


@pytest.fixture
def split(rng):
    labels = np.arange(24) // 4
    return Split(rng.integers(256, size=(24, 6, 6), dtype=np.uint8), labels, labels // 3)


def test_rotations_and_mirrors_are_new_classes_in_new_groups(split):
    more = with_mirrors(with_rotations(split))
    assert (len(more.names), len(set(more.groups)), set(more.counts)) == (48, 16, {4})
    turned = more.items[more.labels == more.names.index("2/rot090/mirrored")]
    assert np.array_equal(turned, np.rot90(split.items[8:12], axes=(1, 2))[:, :, ::-1])


@pytest.mark.parametrize("shape", [(5, 9, 9, 1), (4, 6, 11, 3)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_warp_equals_scipy(rng, shape, dtype, tolerance):
    n, height, width, channels = shape
    images, affines = rng.random(shape).astype(dtype), random_affines(rng, n, 0.6)
    warped = warp(images, affines)
    assert warped.dtype == dtype
    centre = np.array([[width - 1], [height - 1]]) / 2
    points = (np.indices((height, width))[::-1].reshape(2, -1) - centre) / (width / 2)
    for i, c in np.ndindex(n, channels):
        x, y = (affines[i, :, :2] @ points + affines[i, :, 2:]) * width / 2 + centre
        expected = ndimage.map_coordinates(images[i, ..., c], [y, x], order=1, mode="grid-constant")
        np.testing.assert_allclose(warped[i, ..., c].ravel(), expected, atol=tolerance)


def test_jitter_sets_the_size_of_the_maps(rng):
    affines = random_affines(rng, 2000, 0.1)
    assert 0.099 < abs(affines[:, :, 2]).max() <= 0.1
    assert 0.099 < abs(np.arctan2(affines[:, 1, 0], affines[:, 0, 0])).max() <= 0.1
    assert 0.18 < abs(np.log(np.linalg.det(affines[:, :, :2]))).max() <= 0.2


def test_flip_and_shift_move_whole_pixels(rng):
    images = rng.random((2, 5, 7, 3))
    flips, shifts = np.array([False, True]), np.array([[1, -2], [0, 1]])
    lines = _moved_lines(flips, shifts, images.shape, kept=images.shape)
    moved = Distortions(*lines, maps=None)(images)
    assert np.array_equal(moved[0], ndimage.shift(images[0], (1, -2, 0), order=0, mode="nearest"))
    assert np.array_equal(moved[1, :, 1:], images[1, :, ::-1][:, :-1])


def test_each_image_is_flipped_on_its_own(split, rng):
    batch = load_items(split.items, np.zeros(400, int), np, Augmentation(flip=True), rng)
    image = gather(split.items, np.array(0))
    same, mirrored = ((batch == view).all(axis=(1, 2, 3)) for view in (image, image[:, ::-1]))
    assert (same ^ mirrored).all()
    assert 160 < same.sum() < 240


@pytest.mark.parametrize("flip", [False, True])
def test_a_crop_is_any_square_of_the_image_and_nothing_else(rng, flip):
    image = rng.random((5, 7, 3))
    crops = Augmentation(flip=flip, crop=4).apply(np.tile(image, (300, 1, 1, 1)), rng)
    views = [image, image[:, ::-1]][: 1 + flip]
    squares = [v[y : y + 4, x : x + 4] for v in views for y in range(2) for x in range(4)]
    assert {crop.tobytes() for crop in crops} == {square.tobytes() for square in squares}


def test_jitter_turns_a_crop_about_its_own_centre(rng):
    images, augmentation = rng.random((3, 9, 12, 1)), Augmentation(jitter=0.3, crop=5)
    copy = np.random.default_rng(1)
    expected = warp(Augmentation(crop=5).apply(images, copy), random_affines(copy, 3, 0.3))
    assert np.array_equal(augmentation.apply(images, np.random.default_rng(1)), expected)


def test_gather_scales_only_uint8():
    indices = np.array([[1, 0]])
    pixels = gather(np.array([[0], [255]], np.uint8), indices)
    assert (pixels.dtype, pixels.tolist()) == (np.float32, [[[1.0], [0.0]]])
    tokens = gather(np.array([[0], [255]], np.int32), indices)
    assert (tokens.dtype, tokens.tolist()) == (np.int32, [[[255], [0]]])


@pytest.mark.parametrize("queries", [0, 2])
def test_load_episode(split, rng, queries):
    drawn = split.draw(rng, 3, 2, queries, tasks=2)
    plain = load_episode(split.items, drawn)
    assert np.array_equal(plain.support, gather(split.items, drawn.support))
    assert np.array_equal(plain.query, gather(split.items, drawn.query))
    assert np.array_equal(plain.query_labels, drawn.query_labels)
    changed = load_episode(split.items, drawn, np, Augmentation(0.2, True, 1), rng)
    assert (changed.query.shape, changed.query.dtype) == ((2, 3 * queries, 6, 6, 1), np.float32)
    assert not np.allclose(changed.support, plain.support)


def test_misuse_is_explained(split, rng):
    with pytest.raises(DataError, match="crop of 5 does not fit in images of 4×6"):
        Augmentation(crop=5).apply(np.zeros((1, 4, 6, 1)), rng)
    with pytest.raises(DataError, match="jitter"):
        Augmentation(jitter=15)
    with pytest.raises(DataError, match="pass rng"):
        load_items(split.items, np.arange(2), augmentation=Augmentation(0.1))
    with pytest.raises(DataError, match="Only images"):
        load_items(np.zeros((2, 8)), np.arange(2), np, Augmentation(0.1), rng)
    with pytest.raises(DataError, match="square"):
        with_rotations(Split(np.zeros((1, 4, 5)), [0]))
