"""From a symbol's ink, as booleans, to the points that the middle of the pen went through."""

from functools import cache

import numpy as np
from PIL import Image

from data_tools.episodes import Array
from data_tools.ink import pen_width

GRID = 64  # A symbol is this many cells across while it is thinned,
FINE_GRID = 96  # and this many while a thick pen is undone.
MARKER = 0.075  # A pen wider than this share of the symbol fills in its small loops.
FINE_PEN = 4  # A pen of this many pixels, or fewer, leaves too little detail to undo it.


def centre_lines(symbol: Array) -> Array:
    """Points (n, 2) along the middle of every stroke, and all over any solid area."""
    cells = _on_grid(symbol, GRID)
    return np.argwhere(_thin(cells) | _solid(cells))


def pen_path(symbol: Array) -> Array:
    """Points (n, 2) where the middle of the pen went, even where a thick one merged strokes."""
    return undo_pen(symbol)[0]


def undo_pen(symbol: Array) -> tuple[Array, Array]:
    """Points where the middle of the pen went, and points of the blots, where it may have gone.

    The pen's middle stays one radius inside the ink, so shrinking the ink by that radius undoes
    the pen. What is left is a line along a lone stroke, and a patch where strokes have merged.
    Every point of the ink's outline was made from the nearest point of such a patch.
    """
    from scipy import ndimage

    if pen_width(symbol) <= max(FINE_PEN, MARKER * max(symbol.shape)):
        return centre_lines(symbol), np.empty((0, 2))
    cells = np.pad(_on_grid(symbol, FINE_GRID), 1)
    depth, middle = _distance_to(~cells), _thin(cells)
    # Ink that is much deeper than the pen, or a "pen" that is a large part of a symbol with no hole
    # in it, is a shape that was coloured in. A round pen is plain to see, so it is given more room.
    radius, deepest, widest = _round_pen_radius(depth), 4.0, 0.25
    if not radius:
        radius, deepest, widest = np.percentile(depth[middle], 30), 2.75, 0.15  # of lone strokes
    too_wide = radius > widest * FINE_GRID and ndimage.label(~cells)[1] == 1
    if (too_wide or depth.max() > deepest * radius) and has_solid_area(symbol):
        return centre_lines(symbol), np.empty((0, 2))

    shrunk = (depth > radius - 0.5) | (middle & (depth > 0.87 * radius))
    # Narrower ink is where two strokes touch, unless it leads out of the pen's reach: a hairline.
    beyond = middle & (_distance_to(shrunk) > radius)
    shrunk |= ndimage.binary_propagation(beyond, np.ones((3, 3)), mask=middle & ~shrunk)
    # Ink nearly two radii deep is the inside of a loop.
    shrunk &= ~ndimage.binary_propagation(depth > 1.7 * radius, mask=depth > radius + 2)

    lines, made_outline = _thin(shrunk), np.zeros_like(cells)
    _, nearest = ndimage.distance_transform_edt(~shrunk, return_indices=True)
    made_outline[*nearest[:, depth == 1]] = True
    path = lines | (made_outline & (_distance_to(lines) > 3))
    # Ink that this path could not have reached hides a stroke, most likely along its middle.
    if (hiding := (depth > radius) & (_distance_to(path) > 1.05 * radius)).any():
        path |= middle & (_distance_to(hiding) <= radius)
    return np.argwhere(path), 2 * np.argwhere(depth[::2, ::2] > radius + 3.5)


def _round_pen_radius(depth: Array) -> float:
    """The radius of the largest disc that can roll along nine tenths of the inside of the outline.

    It is 0 unless the outline is that of a round pen's strokes: with no sharp corner pointing out,
    and with a notch where two strokes meet.
    """

    def missed(radius: float, slack: float) -> float:
        return float(np.mean(_distance_to(depth > radius)[depth == 1] > radius + slack))

    low, high = 0.0, float(depth.max())
    for _ in range(7):
        half = (low + high) / 2
        low, high = (half, high) if missed(half, slack=0.5) < 0.1 else (low, half)
    radius = low + 0.15  # The search ends a little under the radius.
    ink = np.pad(depth > 0, int(radius) + 2)
    notches = ~ink & (_distance_to(_distance_to(ink) > radius) > radius + 1)
    return radius if notches.any() and missed(0.75 * radius, slack=1) < 0.005 else 0


def _distance_to(cells: Array) -> Array:
    from scipy import ndimage

    distances: Array = ndimage.distance_transform_edt(~cells)
    return distances


def has_solid_area(symbol: Array) -> bool:
    return bool(_solid(_on_grid(symbol, GRID)).any())


def stored_pen_path(symbol: Array) -> Array:
    """`pen_path` as "marker" has it: ink too deep for one stroke is replaced by its outline."""
    from scipy import ndimage

    if pen_width(symbol) <= MARKER * max(symbol.shape):
        return centre_lines(symbol)
    cells = np.pad(_on_grid(symbol, FINE_GRID), 1)
    depth, middle = ndimage.distance_transform_edt(cells), _thin(cells)
    radius, slack = np.percentile(depth[middle], 30), 1.5  # in cells; most strokes are lone ones
    # Going round a loop inks two radii deep. Much more, or a "pen" a third as wide as the symbol,
    # is a shape that was coloured in.
    drawn = depth.max() / 2.75 <= radius <= 0.15 * FINE_GRID
    too_deep = depth > max(1.35 * radius, radius + slack + 0.5)  # a T-junction reaches 1.25 radii
    if not too_deep.any() or (not drawn and has_solid_area(symbol)):
        return centre_lines(symbol)
    filled = ndimage.binary_propagation(too_deep, mask=depth > radius + slack)
    return np.argwhere(_thin((middle | (depth > radius - slack)) & ~filled))


def _on_grid(symbol: Array, side: int) -> Array:
    scale = side / max(symbol.shape)
    height, width = (max(1, round(scale * length)) for length in symbol.shape)
    resized = (
        Image.fromarray(symbol).convert("L").resize((width, height), Image.Resampling.BILINEAR)
    )
    coverage = np.asarray(resized)
    # A stroke narrower than a cell covers only a part of it.
    cells: Array = coverage >= min(128, 80 * scale * pen_width(symbol), coverage.max())
    return cells


def _solid(cells: Array) -> Array:
    from scipy import ndimage

    solid: Array = ndimage.minimum_filter(cells, GRID // 3, mode="constant")
    if solid.any():
        solid = ndimage.maximum_filter(solid, GRID // 3, mode="constant")
    return solid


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
