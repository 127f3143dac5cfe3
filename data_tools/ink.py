"""Tell ink from paper, whatever their colours and however the page is lit.

The tool is morphological closing: brighten each pixel to the brightest in a window around it,
then darken it to the darkest. Dark marks narrower than the window vanish. Shadows, slopes of
light and the table around a sheet all stay. So the closing is the bare paper, and what the
picture lacks of it is ink.

The bundled weights were trained through this file. Keep what it gives for Omniglot's drawings.
"""

from typing import Literal

import numpy as np
from PIL import Image, ImageFilter

from data_tools.episodes import Array

FAINTEST = 10  # of 255: a mark that differs less from its paper is not ink
SHALLOW = 48  # a mark that differs less may be only shade
INK_FROM = 0.4  # ink starts at this fraction of the strokes' own contrast


def find_ink(page: Image.Image) -> Array:
    """Booleans (height, width) for a picture in mode L. None is true if it is blank."""
    if (ink := _exported_ink(np.asarray(page))) is not None:
        return ink

    grainy = np.median(np.abs(np.diff(np.asarray(page)[::4].astype(np.int16), append=0))) > 1
    if grainy:
        page = page.filter(ImageFilter.SMOOTH if max(page.size) < 256 else ImageFilter.BoxBlur(1))
    grey = 255 - np.asarray(page) if _is_light_on_dark(page) else np.asarray(page)

    # Take what is dark along the frame to go on beyond it, as a table does. But if the drawing
    # reaches the frame, it is cropped tight, and what lies along the frame is a stroke.
    paper = _closing(grey, max(grey.shape) // 6)
    grained = _grained_table(paper, grey)
    ink = _ink_on(paper, grey, table=grained | (paper < _surrounding_tone(paper)))
    if not grained.any() and (_reaches_frame(ink) if ink.any() else not grainy):
        paper = _closing(grey, max(grey.shape) // 6, "reflect")
        ink = _ink_on(paper, grey)

    # Bare paper has troughs too: shade makes broad ones, and grain shallow ones.
    if ink.any() and np.median((paper - grey)[ink]) < SHALLOW:
        depth = _closing(grey, max(2, max(grey.shape) // 20)) - grey
        ink &= np.quantile(depth[ink], 0.8) >= FAINTEST + 2 * np.median(depth)
    return ink


def _exported_ink(grey: Array) -> Array | None:
    """The ink, if the paper has one tone all over, as in an export or a clean scan."""
    height, width = grey.shape
    middle = np.s_[height // 4 : height - height // 4, width // 4 : width - width // 4]
    tone, paper = int(np.bincount(grey[middle].ravel()).argmax()), _even_frame(grey)
    if paper is not None and abs(tone - paper) <= 2:
        return _unlike(grey, paper)

    # A page within a border, or between a screenshot's bars.
    rows, columns = (np.flatnonzero((grey == tone).any(axis=axis)) for axis in (1, 0))
    panel = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    rectangle = _even_frame(grey[panel]) == tone
    if rectangle:
        ink = np.zeros(grey.shape, dtype=bool)
        ink[panel] = _unlike(grey[panel], tone)
        if ink.any() and not _frame(ink[panel]).any():
            return ink

    from scipy import ndimage

    darkest, lightest = grey <= int(grey.min()) + 2, grey >= int(grey.max()) - 2
    if paper is not None and tone <= int(grey.min()) + 2:  # a solid shape
        return _unlike(grey, paper)
    if paper is not None and tone >= int(grey.max()) - 2 and not rectangle:
        shape = _unlike(grey, paper)  # a light one, unless marks on it show that it is a sheet
        return shape if ndimage.label(~shape)[1] == 1 else None

    # Dark strokes cropped tight meet every side. So does a border, but it keeps off the middle.
    if np.mean(darkest | lightest) > 0.8 and np.mean(darkest) < 0.8:
        marks, _ = ndimage.label(~lightest)
        tight = all(sides[[0, -1]].any(axis=1).all() for sides in (marks, marks.T))
        if tight and np.intersect1d(_frame(marks), marks[middle]).any():
            return _unlike(grey, int(grey.max()))
    return None


def _frame(picture: Array) -> Array:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])


def _reaches_frame(ink: Array) -> bool:
    """Whether the main marks do. A speck there means nothing."""
    from scipy import ndimage

    marks, _ = ndimage.label(ink, np.ones((3, 3)))
    areas = np.bincount(marks[ink])
    return bool(areas[_frame(marks)].max() >= 0.1 * areas.max())


def _even_frame(grey: Array) -> int | None:
    """The tone along the picture's edges, if nine tenths of them share it."""
    frame = np.sort(_frame(grey))
    low, tone, high = (int(frame[len(frame) * k // 20]) for k in (1, 10, 19))
    return tone if high - low <= 2 else None


def _unlike(grey: Array, paper: int) -> Array:
    return _strong(np.abs(grey.astype(np.int16) - paper), noise=0)


def _surrounding_tone(paper: Array) -> float:
    """How bright the surroundings of a sheet get, or 0. Unlike a shadow, they lie both sides."""
    sheet = paper[len(paper) // 2, paper.shape[1] // 2]
    tones = [
        1.15 * float(np.quantile(sides[[inset, -1 - inset]], 0.9))
        for sides in (paper, paper.T)
        for inset in (0, len(sides) // 25)  # the frame itself may run along a dark grain
    ]
    return max((tone for tone in tones if tone < 0.85 * sheet), default=0)


def _grained_table(paper: Array, grey: Array) -> Array:
    """Where a table shows. Unlike a shadow it is rough, and unlike a stroke it lines the frame."""
    from scipy import ndimage

    depth, window = paper - grey, 1 + max(grey.shape) // 16
    lit = paper >= 0.85 * paper.max()
    deep = ~lit & (depth > 2 * _median(depth[lit]) + 5)
    patches, _ = ndimage.label(ndimage.uniform_filter(deep, window, np.float32) > 0.5)
    table: Array = np.isin(patches, _frame(patches)) & (patches > 0)
    if np.count_nonzero(_frame(table)) > max(grey.shape) // 4:
        grain = _closing(grey, window // 4) - grey
        if _median(grain[table]) > 1.5 * _median(grain[lit]) + 2:
            table = ndimage.maximum_filter(table, window)
            table[:window] = table[-window:] = table[:, :window] = table[:, -window:] = True
            return table  # with the margins, where slivers of it may show
    return np.zeros(grey.shape, dtype=bool)


def _is_light_on_dark(page: Image.Image) -> bool:
    """Strokes are narrower than the gaps between them: are the narrow things light or dark?"""
    grey = np.asarray(page.reduce(-(-max(page.size) // 256)))
    vote = 0.0
    for radius in (max(1, max(grey.shape) // parts) for parts in (64, 20, 6)):
        for sign, tones in ((-1, grey), (1, 255 - grey)):
            counts = np.bincount((_closing(tones, radius) - tones).ravel(), minlength=256)
            depths = np.arange(256.0) - 2 * _quantile(counts, 0.5)  # beyond the grain
            vote += sign * (counts @ depths.clip(0) ** 2) / radius**1.5
    return vote > 0


def _ink_on(paper: Array, grey: Array, table: Array | np.bool = np.False_) -> Array:
    # A shadow dims ink and paper alike, so ink is measured as a fraction of its paper.
    brightest = max(int(paper.max()), 1)
    contrast = (paper - grey) * (np.float32(brightest) / np.maximum(paper, brightest // 2 + 1))
    sheet = (paper >= 0.3 * brightest) & ~table
    contrast[~sheet] = 0
    # A closing rides on the crests of the grain, so bare paper falls short of it by this much.
    noise = _quantile(np.bincount(contrast[sheet].astype(np.intp)), 0.4)
    contrast = (contrast - noise).clip(0, 255).astype(np.uint8)
    ink = _strong(contrast, noise)
    # Ruled lines run from margin to margin. If they are fainter than the strokes, they are paper.
    ruling = _in_both_margins(contrast)
    if ink.any() and ruling < 0.75 * np.quantile(contrast[ink], 0.98):
        ink &= contrast > ruling
    return ink


def _in_both_margins(contrast: Array) -> float:
    """The contrast of what lies at both the left and the right, or both the top and the bottom."""
    return max(
        min(float(np.quantile(side[: 1 + len(side) // 25], 0.998)) for side in (rows, rows[::-1]))
        for rows in (contrast, contrast.T)
    )


def _strong(contrast: Array, noise: int) -> Array:
    """Where the contrast is like that of the main strokes, and not of grain or ruled lines."""
    weights = np.bincount(contrast.ravel(), minlength=256) * np.arange(256.0) ** 2
    floor = FAINTEST + round(1.5 * noise)
    weights[:floor] = 0
    if weights.sum() < 10 * floor**2:
        return np.zeros(contrast.shape, dtype=bool)
    ink: Array = contrast > max(INK_FROM * _quantile(weights, 0.7), noise)
    return ink


def _closing(grey: Array, radius: int, beyond: Literal["edge", "reflect"] = "edge") -> Array:
    """The picture without dark marks narrower than 2 · radius + 1. `beyond` pads its frame."""
    brightened = _over_windows(np.maximum, np.pad(grey, 2 * radius, beyond), 2 * radius + 1)
    return _over_windows(np.minimum, brightened, 2 * radius + 1)


def _over_windows(extreme: np.ufunc, grey: Array, window: int) -> Array:
    """The extreme of each square that fits, in log(window) passes: two halves make a whole."""
    covered = 1
    while covered < window:
        step = min(covered, window - covered)
        grey = extreme(grey[:-step], grey[step:])
        grey = extreme(grey[:, :-step], grey[:, step:])
        covered += step
    return grey


def _quantile(histogram: Array, fraction: float) -> int:
    total = histogram.cumsum()
    return int(np.searchsorted(total, fraction * total[-1]))


def _median(tones: Array) -> int:
    return _quantile(np.bincount(tones), 0.5)
