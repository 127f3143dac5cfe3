"""Refuse photographs of things, to which weights for drawn symbols would give confident answers.

A page is flat but for its strokes, and those are all darker than the paper, or all lighter. A
photograph of a thing is shaded, and its detail is both.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, ImageFilter

from data_tools import DataError
from data_tools.images import Picture, read_image

# One picture is refused only when it is plain. Of several, the middle one tells more surely.
PLAIN_ALONE, PLAIN_TOGETHER = 0.2, 0.15
FEWEST, SAMPLE = 2, 7
CURE = (
    "and the bundled weights are for drawn symbols. "
    'Use --checkpoint photographs, or Classifier("photographs") in Python.'
)


def check_is_drawing(image: Image.Image) -> None:
    if _depth(image, PLAIN_ALONE) > PLAIN_ALONE:
        raise DataError(f"It looks like a photograph of a thing, {CURE}")


def check_are_drawings(pictures: Sequence[Picture]) -> None:
    if len(pictures) < FEWEST:
        return
    sample, votes = pictures[:: max(1, len(pictures) // SAMPLE)][:SAMPLE], 0
    for picture in sample:
        with suppress(DataError):  # It will be named when it is read in earnest.
            votes += _depth(read_image(picture, detail=96), PLAIN_TOGETHER) > PLAIN_TOGETHER
    if 2 * votes > len(sample):
        raise DataError(f"These look like photographs of things, {CURE}")


def _depth(image: Image.Image, enough: float) -> float:
    """How unlike a page it is, from 0 to 0.7. A result under `enough` may be given as 0."""
    from scipy import ndimage

    grey = image.convert("L").resize((96, 96), Image.Resampling.BOX)
    smooth = np.asarray(grey.reduce(2).filter(ImageFilter.MedianFilter(5)))  # with no thin lines
    change = ndimage.morphological_gradient(smooth, 3)
    shaded = np.mean((change > 10) & (change < np.ptp(smooth) / 2))  # More is a stroke's edge.
    if shaded * 0.5**0.5 <= enough:
        return 0
    detail = np.asarray(grey, float) - np.asarray(grey.filter(ImageFilter.MedianFilter(7)))
    lighter, darker = (np.square(detail[side]).sum() for side in (detail > 0, detail < 0))
    return float(shaded * np.sqrt(min(lighter, darker) / (lighter + darker + 1)))
