"""Two ways to get more from the same images: new classes, and new views of a class."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from data_tools.episodes import Array, check_at_least
from data_tools.errors import DataError
from data_tools.split import Split


def with_rotations(split: Split) -> Split:
    """Make each quarter turn of a class a class of its own. Split first, then rotate."""
    _check_square(split.items.shape)
    turns = {f"/rot{90 * k:03}": np.rot90(split.items, k, axes=(1, 2)) for k in range(4)}
    return _as_new_classes(split, turns)


def with_mirrors(split: Split) -> Split:
    """Add the mirror image of each class as a class of its own."""
    _check_images(split.items.shape)
    return _as_new_classes(split, {"": split.items, "/mirrored": split.items[:, :, ::-1]})


def _as_new_classes(split: Split, versions: Mapping[str, Array]) -> Split:
    """Join versions of a split's items, each with classes and groups of its own."""
    version = np.arange(len(versions))[:, None]
    labels = (split.labels + version * len(split.names)).ravel()
    groups = None if split.groups is None else (split.groups * len(versions) + version).ravel()
    names = [name + suffix for suffix in versions for name in split.names]
    return Split(np.concatenate(list(versions.values())), labels, groups, names=names)


@dataclass(frozen=True)
class Augmentation:
    """Random changes that leave an image in its class, drawn afresh for every image."""

    jitter: float = 0.0  # the size of a random affine map: see random_affines
    flip: bool = False  # mirror half of the images; for photographs, never for characters
    shift: int = 0  # move by up to this many whole pixels each way
    crop: int = 0  # keep only a square of this side, from anywhere in the image

    def __post_init__(self) -> None:
        if not 0 <= self.jitter < 1:
            raise DataError(f"jitter must be from 0 to under 1 (try 0.15), not {self.jitter}.")
        check_at_least(0, shift=self.shift, crop=self.crop)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> "Distortions":
        """The random changes for a batch of shape (n, height, width, channels), on the host."""
        row_starts = columns = maps = None
        if self.flip or self.shift or self.crop or self.jitter:
            _check_images(shape)
        kept = self.shape_after(shape)
        if self.flip or self.shift or self.crop:
            flips = rng.random(shape[0]) < (0.5 if self.flip else 0)
            shifts = rng.integers(-self.shift, self.shift + 1, size=(shape[0], 2))
            if self.crop:
                shifts -= rng.integers(np.subtract(shape[1:3], self.crop) + 1, size=shifts.shape)
            row_starts, columns = _moved_lines(flips, shifts, shape, kept)
        if self.jitter:
            maps = _pixel_maps(random_affines(rng, shape[0], self.jitter), kept)
        return Distortions(row_starts, columns, maps)

    def shape_after(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """What becomes of a batch's shape."""
        if not self.crop:
            return shape
        n, height, width, channels = shape
        if self.crop > min(height, width):
            raise DataError(f"A crop of {self.crop} does not fit in images of {height}×{width}.")
        return n, self.crop, self.crop, channels

    def apply(self, images: Array, rng: np.random.Generator, xp: ModuleType = np) -> Array:
        """Augment float images of shape (n, height, width, channels)."""
        return self.draw(rng, images.shape)(images, xp=xp)


@dataclass(frozen=True)
class Distortions:
    """Where each pixel of a batch comes from, in arrays on either backend. Call it on the batch."""

    row_starts: Array | None  # (n, height): flips, shifts and crops, see _moved_lines
    columns: Array | None  # (n, width)
    maps: Array | None  # (n, 2, 3): the warp, see _pixel_maps

    def __call__(self, images: Array, xp: ModuleType = np) -> Array:
        if self.row_starts is not None and self.columns is not None:
            images = _look_up(images, self.row_starts, self.columns, xp)
        return images if self.maps is None else _interpolate(images, self.maps, xp)


def quarter_turns(turns: Array, shape: tuple[int, ...]) -> Distortions:
    """What gives image k of a batch turns[k] quarter turns anticlockwise, as np.rot90 does."""
    _check_square(shape)
    cos, sin = np.array([1, 0, -1, 0])[turns], np.array([0, 1, 0, -1])[turns]
    affines = np.stack([cos, -sin, 0 * cos, sin, cos, 0 * cos], axis=1).reshape(-1, 2, 3)
    return Distortions(None, None, _pixel_maps(affines, shape))


def random_affines(rng: np.random.Generator, n: int, jitter: float = 0.15) -> Array:
    """(n, 2, 3) maps for `warp`.

    Rotation (radians), shear, and each axis's log-scale and translation (half-widths) are all
    uniform in ±jitter.
    """
    angle, shear, log_sx, log_sy, tx, ty = rng.uniform(-jitter, jitter, size=(6, n))
    cos, sin, sx, sy = np.cos(angle), np.sin(angle), np.exp(log_sx), np.exp(log_sy)
    # [[cos, −sin], [sin, cos]] · [[1, shear], [0, 1]] · diag(sx, sy), then the translation
    entries = [cos * sx, (cos * shear - sin) * sy, tx, sin * sx, (sin * shear + cos) * sy, ty]
    return np.stack(entries, axis=1).reshape(n, 2, 3).astype(np.float32)


def warp(images: Array, affines: Array, xp: ModuleType = np) -> Array:
    """out(x, y) = image(A · [x, y, 1]), by bilinear interpolation, with zeros beyond the edges.

    x runs right and y down from the image's centre, both in half-widths. `images` are floats of
    shape (n, height, width, channels) on `xp`; `affines` are (n, 2, 3) on the host.
    """
    _check_images(images.shape)
    return _interpolate(images, _pixel_maps(affines, images.shape), xp)


def _pixel_maps(affines: Array, shape: tuple[int, ...]) -> Array:
    """The same maps, from an output pixel's (column, row, 1) to a place in the image, where the
    first pixel is at (1, 1): the image will have a border."""
    _, height, width, _ = shape
    centre = np.array([width - 1, height - 1]) / 2
    maps = np.array(affines, dtype=np.float64)
    maps[:, :, 2] = maps[:, :, 2] * width / 2 + centre + 1 - maps[:, :, :2] @ centre
    return maps


@functools.lru_cache(maxsize=4)  # so that a GPU is sent it once
def _grid(height: int, width: int, dtype: np.dtype[Any], xp: ModuleType) -> Any:
    row, column = np.indices((height, width)).reshape(2, -1)
    return xp.asarray(np.stack([column, row, np.ones_like(row)]).astype(dtype))


def _interpolate(images: Array, maps: Array, xp: ModuleType) -> Array:
    if images.dtype.kind != "f":
        raise DataError(f"warp needs float images, not {images.dtype}. Load them with gather.")
    n, height, width, channels = images.shape

    # With a border of zeros, clipping a point to the border reads a zero: no mask is needed.
    rows, columns = height + 3, width + 3
    padded = xp.zeros((n, rows, columns, channels), dtype=images.dtype)
    padded[:, 1 : height + 1, 1 : width + 1] = images
    pixels = padded.reshape(-1, channels)

    maps = xp.ascontiguousarray(xp.asarray(maps).swapaxes(0, 1), dtype=images.dtype)
    points = maps @ _grid(height, width, images.dtype, xp)
    x, y = xp.clip(points[0], 0, width + 1), xp.clip(points[1], 0, height + 1)  # (n, pixels)

    left, top = xp.floor(x), xp.floor(y)
    corner = (top * columns + left).astype(np.intp)
    corner += xp.arange(n)[:, None] * (rows * columns)
    top_left, top_right, bottom_left, bottom_right = (
        xp.take(pixels[offset:], corner, axis=0) for offset in (0, 1, columns, columns + 1)
    )
    x -= left
    y -= top
    # Broadcasting over three channels is slower than copying for each.
    x, y = (xp.stack([f] * channels, axis=2) if channels > 1 else f[:, :, None] for f in (x, y))
    upper, lower = _blend(top_left, top_right, x), _blend(bottom_left, bottom_right, x)
    return _blend(upper, lower, y).reshape(images.shape)


def _blend(a: Array, b: Array, fraction: Array) -> Array:
    """a + fraction · (b − a), written over b: fresh arrays would cost more than the sums."""
    b -= a
    b *= fraction
    b += a
    return b


def _moved_lines(
    flips: Array, shifts: Array, shape: tuple[int, ...], kept: tuple[int, ...]
) -> tuple[Array, Array]:
    """Mirror the images where `flips`, move each by whole pixels, repeating its edge, and take
    the top left corner, of shape `kept`.

    Image k's (row, column) is then the batch's pixel row_starts[k, row] + columns[k, column].
    """
    n, height, width, _ = shape
    rows = (np.arange(kept[1]) - shifts[:, :1]).clip(0, height - 1)
    columns = (np.arange(kept[2]) - shifts[:, 1:]).clip(0, width - 1)
    columns = np.where(flips[:, None], width - 1 - columns, columns)
    return (np.arange(n)[:, None] * height + rows) * width, columns


def _look_up(images: Array, row_starts: Array, columns: Array, xp: ModuleType) -> Array:
    source = xp.asarray(row_starts)[:, :, None] + xp.asarray(columns)[:, None, :]
    moved: Array = xp.take(images.reshape(-1, images.shape[3]), source, axis=0)
    return moved


def _check_images(shape: tuple[int, ...]) -> None:
    if len(shape) != 4:
        raise DataError(
            "Only images of shape (height, width, channels) can be augmented, but these items "
            f"have shape {shape[1:]}. Turn augmentation off."
        )


def _check_square(shape: tuple[int, ...]) -> None:
    _check_images(shape)
    height, width = shape[1:3]
    if height != width:
        raise DataError(f"Rotations need square images, not {height}×{width}. Pad or resize them.")
