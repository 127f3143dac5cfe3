"""Two mistakes that would otherwise get a confident answer: a table given as a picture, and
photographs of things given to weights for drawings."""

import logging
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from data_tools import DataError
from data_tools.images import Picture, read_image
from tinymatch.backend import Array

LONGEST_PICTURE = 30  # times as long as it is wide
SHORTEST_LINE = 8  # pixels, in an image that has been flattened
SAMPLE, SHADED = 7, 0.33

_log = logging.getLogger(__name__)


def is_table(array: Array) -> bool:
    """Whether a 2-D array has a row for each item, and is not one grey picture.

    In a picture, a pixel is most like those that it touches. In embeddings, neighbouring columns
    have nothing in common. In flattened images, the pixel below lies further along the same row.
    """
    height, width = array.shape
    if not array.size:
        return False
    if max(height, width) > LONGEST_PICTURE * min(height, width):
        return True
    above = np.unique(np.linspace(0, max(0, height - 2), 64).astype(np.intp))
    rows, below = (array[np.minimum(r, height - 1)].astype(float) for r in (above, above + 1))

    def apart(step: int) -> float:
        return float(np.abs(rows - np.roll(rows, step, axis=1)).mean())

    down, far = np.abs(rows - below).mean(), np.mean([apart(width // k) for k in (2, 3, 5)])
    if height != width and apart(1) > 0.9 * far:
        return True
    lines = (k for k in range(SHORTEST_LINE, width // SHORTEST_LINE + 1) if width % k == 0)
    return any(apart(k) < 0.8 * min(down, apart(k // 2)) for k in lines)


def hint_if_photographs(pictures: Sequence[Picture], unless: Sequence[Picture] = ()) -> None:
    """`unless` are pictures that have had the hint already, if they needed it."""
    if are_photographs(pictures) and not are_photographs(unless):
        _log.warning(
            "These look like photographs of things, and the bundled weights are for drawn "
            'symbols. Use --checkpoint photographs, or Classifier("photographs") in Python.'
        )


def are_photographs(pictures: Sequence[Picture]) -> bool:
    """Whether most of a sample are shaded all over, as no page of strokes is."""
    sample = pictures[:: max(1, len(pictures) // SAMPLE)][:SAMPLE]
    votes = [0, 0]
    for picture in sample:
        votes[_shaded_share(picture) > SHADED] += 1
        if 2 * max(votes) > len(sample):
            break
    return 2 * votes[True] > len(sample)


def _shaded_share(picture: Picture) -> float:
    """How much of a thumbnail changes gently in tone, once a median has wiped out thin lines."""
    try:
        grey = read_image(picture, detail=96).convert("L").resize((48, 48), Image.Resampling.BOX)
    except DataError:
        return 0  # it will be named when it is read in earnest
    smooth = np.asarray(grey.filter(ImageFilter.MedianFilter(5)))
    change = ndimage.morphological_gradient(smooth, 3)
    return float(np.mean((change > 10) & (change < np.ptp(smooth) / 2)))  # more is a stroke's edge
