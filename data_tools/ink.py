"""Tell ink from paper, whatever their colours and however the page is lit.

The tool is morphological closing: brighten each pixel to the brightest in a window around it,
then darken it to the darkest. Dark marks narrower than the window vanish. Shadows, slopes of
light and the table around a sheet all stay. So the closing is the bare paper, and what the
picture lacks of it is ink.
"""

from typing import Literal

import numpy as np
from PIL import Image, ImageFilter

from data_tools.episodes import Array

FAINTEST = 10  # of 255: a mark that differs less from its paper is not ink
INK_FROM = 0.4  # ink starts at this fraction of the strokes' own contrast


def find_ink(page: Image.Image) -> Array:
    """Booleans (height, width) for a picture in mode L. None is true if it is blank."""
    grey = np.asarray(page)
    if (paper := _even_paper(grey)) is not None:
        return _strong(np.abs(grey.astype(np.int16) - paper), noise=0)

    if np.median(np.abs(np.diff(grey[::4].astype(np.int16), append=0))) > 1:  # grain
        page = page.filter(ImageFilter.SMOOTH if max(page.size) < 256 else ImageFilter.BoxBlur(1))
        grey = np.asarray(page)
    if _is_light_on_dark(page):
        grey = 255 - grey

    # Take what is dark along the frame to go on beyond it, as a table does. But if the drawing
    # reaches the frame, it is cropped tight, and what lies along the frame is a stroke.
    ink = _ink_on(_closing(grey, max(grey.shape) // 6), grey)
    if not ink.any() or ink[[0, -1]].any() or ink[:, [0, -1]].any():
        return _ink_on(_closing(grey, max(grey.shape) // 6, "reflect"), grey)
    return ink


def _even_paper(grey: Array) -> int | None:
    """The paper's tone, if it is the same all over, as in an export or a clean scan."""
    height, width = grey.shape
    frame = np.sort(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]))
    low, paper, high = (int(frame[len(frame) * k // 20]) for k in (1, 10, 19))
    middle = grey[height // 4 : height - height // 4, width // 4 : width - width // 4]
    tone = int(np.bincount(middle.ravel()).argmax())
    solid_shape = paper == 255 and tone <= int(grey.min()) + 2
    return paper if high - low <= 2 and (abs(tone - paper) <= 2 or solid_shape) else None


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


def _ink_on(paper: Array, grey: Array) -> Array:
    # A shadow dims ink and paper alike, so ink is measured as a fraction of its paper.
    brightest = max(int(paper.max()), 1)
    contrast = (paper - grey) * (np.float32(brightest) / np.maximum(paper, brightest // 2 + 1))
    contrast[paper < 0.3 * brightest] = 0  # the table, not the sheet
    # A closing rides on the crests of the grain, so bare paper falls short of it by this much.
    noise = _quantile(np.bincount(contrast[paper >= 0.3 * brightest].astype(np.intp)), 0.4)
    return _strong((contrast - noise).clip(0, 255).astype(np.uint8), noise)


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
