"""From a photograph or an export of a drawn symbol to the one form that a model is trained on.

Find the ink, keep the symbol, thin its strokes to their centre lines, and draw those again with
one pen, in one place, at one size. Paper, colour, pen and framing are all gone by then, so a model
has no need to learn to ignore them.

Checkpoints name the preparation that they expect, so a change to one needs a new name.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image

from data_tools import stored_ink
from data_tools.episodes import Array
from data_tools.errors import DataError
from data_tools.ink import pen_width
from data_tools.marks import find_marks
from data_tools.pen import GRID, centre_lines, has_solid_area, stored_pen_path, undo_pen
from data_tools.pen import pen_path as pen_path

PAGE = 1024  # A larger picture is shrunk to at most this many pixels a side.
SMALLEST = 4  # A symbol is at least this many pixels across.
MOST_MARKS = 40  # More separate marks than this are grain or dirt.

# As fractions of the result's width:
SPREAD = 0.27  # the strokes' root-mean-square distance from their centre
REACH = 0.45  # how far from the centre a stroke may go
PEN = 1.5 / 28

BLOT_TONE = 0.48  # A blot is drawn grey, since it only may hold strokes.

Box = tuple[slice, slice]


def prepare_symbol(image: Image.Image, size: int = 28) -> Array:
    """An upright, opaque picture of one symbol, as uint8 (size, size, 1) with ink = 255."""
    path, blots = undo_pen(without_burrs(find_symbol(image.convert("L"))))
    return redraw(path, size, blots)


def prepare_drawing(image: Image.Image, size: int = 28) -> Array:
    """Find a symbol on a plain page, and redraw its centre lines. Checkpoints call it "drawing"."""
    return redraw(centre_lines(find_symbol(image.convert("L"), stored_ink.find_ink)), size)


def prepare_marker(image: Image.Image, size: int = 28) -> Array:
    """What stored classifiers call "marker"."""
    symbol = find_symbol(image.convert("L"), stored_ink.find_ink)
    return redraw(stored_pen_path(without_burrs(symbol)), size)


REDRAWINGS = {"symbol": prepare_symbol, "drawing": prepare_drawing, "marker": prepare_marker}
# Omniglot and the glyphs are drawn with one fine pen on a clean page, so there is nothing to undo.
CLEAN_REDRAWINGS = REDRAWINGS | {"symbol": prepare_drawing}


def find_symbol(page: Image.Image, find: Callable[[Image.Image], Array] = find_marks) -> Array:
    """The symbol's ink as booleans, cropped to its extent."""
    shrink = -(-max(page.size) // PAGE)
    ink = find(page.reduce(shrink))
    if ink.any():
        ink = _without_specks(ink)
        rows, columns = _box(ink)
        symbol = ink[rows, columns]
        if shrink > 1 and max(symbol.shape) < 2 * GRID:  # Too little is left, so look closer.
            rows, columns = _widened((rows, columns), max(symbol.shape) // 2 + 4)
            close_up = np.asarray(page)[
                shrink * rows.start : shrink * rows.stop,
                shrink * columns.start : shrink * columns.stop,
            ]
            if max(close_up.shape) < max(page.size):
                return find_symbol(Image.fromarray(close_up), find)
        if max(symbol.shape) >= SMALLEST:
            return symbol
    raise DataError("It is blank, or its strokes are too faint or too small to find.")


def _without_specks(ink: Array) -> Array:
    """Drop what is smaller than a touch of the pen, and small marks far from the main strokes."""
    from scipy import ndimage

    marks, count = ndimage.label(ink, np.ones((3, 3)))
    if count == 1:
        return ink
    areas = np.bincount(marks[ink], minlength=count + 1)
    main = (areas >= 0.1 * areas.max()).take(marks)
    box = _box(main)
    kept = np.zeros(count + 1, dtype=bool)
    kept[marks[_widened(box, max(main[box].shape) // 2)]] = True
    # Much dirt would pass for a fine pen, so then only the main strokes are measured.
    dot = pen_width(ink) ** 2 / 2 if count <= MOST_MARKS else 2 * pen_width(main) ** 2 + 4
    kept &= areas >= min(dot, 0.1 * areas.max())
    symbol: Array = kept.take(marks)
    return symbol


def without_burrs(symbol: Array) -> Array:
    """Shave off bumps much narrower than the pen, such as a ruled line leaves where it crosses a
    stroke. Thinning would make a spur of each. Fine marks that reach further out are kept."""
    from scipy import ndimage

    pen = min(pen_width(symbol), 0.06 * max(symbol.shape))
    if pen < 6 or has_solid_area(symbol):  # It is too fine, or has corners.
        return symbol
    blurred = ndimage.gaussian_filter(symbol, pen / 4, output=np.float32, mode="constant")
    body = symbol & (blurred > 0.5)
    fine, near = symbol & ~body, ndimage.maximum_filter(body, 2 * round(pen / 2) + 1)
    shaved: Array = body | ndimage.binary_propagation(fine & ~near, np.ones((3, 3)), mask=fine)
    return shaved


def redraw(points: Array, size: int, blots: Array | None = None) -> Array:
    """Draw the points with one pen, centred, at one size: uint8 (size, size, 1)."""
    centre = points.mean(axis=0)
    points = points - centre
    spread = np.sqrt((points**2).sum(axis=1).mean())
    scale = max(spread / SPREAD, np.abs(points).max() / REACH, 1)
    ink = _inked(points / scale, size)
    if blots is not None and len(blots):
        ink = np.maximum(ink, BLOT_TONE * _inked((blots - centre) / scale, size))
    image: Array = np.rint(255 * ink).astype(np.uint8)
    return image[:, :, None]


def _inked(points: Array, size: int) -> Array:
    """How much of each pixel the pen covers. The picture runs from −0.5 to 0.5."""
    pixels = (np.arange(size) + 0.5) / size - 0.5
    down, across = ((pixels[:, None] - points.T[:, None, :]) ** 2).astype(np.float32)
    distance = np.sqrt((down[:, None] + across).min(axis=2))  # to the nearest point
    ink: Array = np.clip(0.5 + size * (PEN / 2 - distance), 0, 1)
    return ink


def _box(mask: Array) -> Box:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _widened(box: Box, margin: int) -> Box:
    rows, columns = (slice(max(side.start - margin, 0), side.stop + margin) for side in box)
    return rows, columns
