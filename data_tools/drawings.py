"""From a photograph or an export of a drawn symbol to the one form that a model is trained on."""

from functools import cache

import numpy as np
from PIL import Image

from data_tools.episodes import Array

GRID = 64
SPREAD = 0.27
REACH = 0.45
PEN = 1 / 28


def prepare_drawing(image: Image.Image, size: int = 28) -> Array:
    ink = np.asarray(image.convert("L")) < 128
    return redraw(centre_lines(symbol_in(ink)), size)


def symbol_in(ink: Array) -> Array:
    """The ink less dust and far-off specks, cropped to what is left."""
    from scipy import ndimage

    ink = ink[_box(ink)]
    marks, count = ndimage.label(ink, np.ones((3, 3)))
    if count == 1:
        return ink
    areas = np.bincount(marks[ink], minlength=count + 1)
    rows, columns = _box((areas >= 0.1 * areas.max())[marks])  # of the main strokes
    reach = max(rows.stop - rows.start, columns.stop - columns.start) // 2
    near = marks[
        max(rows.start - reach, 0) : rows.stop + reach,
        max(columns.start - reach, 0) : columns.stop + reach,
    ]
    kept = np.zeros(count + 1, dtype=bool)
    kept[near] = True
    kept &= areas >= min(_pen_width(ink) ** 2 / 2, 0.1 * areas.max())  # a dot is a pen's width
    ink = kept[marks]
    return ink[_box(ink)]


def centre_lines(symbol: Array) -> Array:
    """Points (n, 2) along the middle of every stroke, and all over any solid area."""
    from scipy import ndimage

    scale = GRID / max(symbol.shape)
    height, width = (max(1, round(scale * side)) for side in symbol.shape)
    resized = (
        Image.fromarray(symbol).convert("L").resize((width, height), Image.Resampling.BILINEAR)
    )
    coverage = np.asarray(resized)
    # A stroke narrower than a cell covers only a part of it.
    cells = coverage >= min(128, 80 * scale * _pen_width(symbol), coverage.max())
    solid = ndimage.minimum_filter(cells, GRID // 3, mode="constant")
    if solid.any():
        solid = ndimage.maximum_filter(solid, GRID // 3, mode="constant")
    return np.argwhere(_thin(cells) | solid)


def redraw(points: Array, size: int) -> Array:
    """Draw the points with one pen, centred, at one size: uint8 (size, size, 1)."""
    points = points - points.mean(axis=0)
    spread = np.sqrt((points**2).sum(axis=1).mean())
    points /= max(spread / SPREAD, np.abs(points).max() / REACH, 1)
    pixels = (np.arange(size) + 0.5) / size - 0.5
    down, across = ((pixels[:, None] - points.T[:, None, :]) ** 2).astype(np.float32)
    distance = np.sqrt((down[:, None] + across).min(axis=2))  # to the nearest point
    ink = np.clip(0.5 + size * (0.75 * PEN - distance), 0, 1)
    return np.rint(255 * ink).astype(np.uint8)[:, :, None]


def _thin(cells: Array) -> Array:
    """Peel pixels off, from alternate sides, until lines one pixel wide are left."""
    padded = np.pad(cells, 1)
    flat, width = padded.ravel(), padded.shape[1]
    around = np.array([-width, 1 - width, 1, width + 1, width, width - 1, -1, -width - 1])
    bits = 1 << np.arange(8)
    left = np.flatnonzero(flat)
    while True:
        before = len(left)
        for removable in _removable():
            peeled = removable[flat[left[:, None] + around] @ bits]
            flat[left[peeled]] = False
            left = left[~peeled]
        if len(left) == before:
            return padded[1:-1, 1:-1]


@cache
def _removable() -> tuple[Array, Array]:
    """Guo and Hall's (1989) two tests, for each of the 256 ways to ink a pixel's neighbours."""
    n, ne, e, se, s, sw, w, nw = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    pieces = np.sum([~n & (ne | e), ~e & (se | s), ~s & (sw | w), ~w & (nw | n)], axis=0)
    sides = np.minimum(
        np.sum([nw | n, ne | e, se | s, sw | w], axis=0),
        np.sum([n | ne, e | se, s | sw, w | nw], axis=0),
    )
    spare = (pieces == 1) & (sides >= 2) & (sides <= 3)  # it is no bridge, end or interior
    return spare & ~((s | sw | ~nw) & w), spare & ~((n | ne | ~se) & e)


def _pen_width(ink: Array) -> float:
    """A stroke's area is its length times its width, and its outline is twice its length."""
    area = np.count_nonzero(ink)
    joins = np.count_nonzero(ink[1:] & ink[:-1]) + np.count_nonzero(ink[:, 1:] & ink[:, :-1])
    return float(2 * area / (4 * area - 2 * joins))


def _box(mask: Array) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
