"""Read a picture as it looks: upright, opaque and 8-bit, from a file, Pillow or an array."""

import logging
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from data_tools.episodes import Array
from data_tools.errors import DataError
from data_tools.files import expanded

Picture: TypeAlias = str | os.PathLike[str] | Image.Image | Array

FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
MOST_PIXELS = 250_000_000  # the largest phone cameras take 200 million

# fmt: off
READABLE = {
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff",
    ".pbm", ".pgm", ".ppm",
}
UNREADABLE = {
    ".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".svg", ".eps", ".ai", ".psd", ".xcf",
    ".kra", ".ico", ".tga", ".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2",
}
# What sets a picture upright, for each EXIF orientation.
_TURNS = {
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE",
    6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90",
}
# fmt: on
_WHITES = (1, 255, 1023, 4095, 16383, 65535)  # sensors of 10, 12 and 14 bits write 16-bit files
_CLOSED = (
    "Its file has been closed. Give the file's path, or image.copy() made while it is still open."
)

_log = logging.getLogger(__name__)
_limit_lock = threading.Lock()


def read_image(picture: Picture, detail: int | None = None) -> Image.Image:
    """An image in mode L or RGB. A JPEG may come smaller, with at least `detail` pixels a side.

    A DataError says what is wrong with the picture, and leaves naming it to the caller.
    """
    if isinstance(picture, np.ndarray):
        _check_size(*(*picture.shape, 1, 1)[1::-1])
        return _opaque(_from_array(picture))
    if not isinstance(picture, str | os.PathLike | Image.Image):
        raise DataError(
            f"It is a {type(picture).__name__}. Give a path, a Pillow image or a NumPy array."
        )
    try:
        with _our_pixel_limit():
            if isinstance(picture, Image.Image):
                _check_size(*picture.size)
                if getattr(picture, "tile", None) and not getattr(picture, "fp", None):
                    raise DataError(_CLOSED)  # Pillow reads the pixels only when they are needed
                return as_it_looks(picture)
            if (file := expanded(picture)).is_dir():
                raise DataError("It is a folder. Give the images in it.")
            with file.open("rb") as stream:  # given a path, Pillow garbles a sideways raw TIFF
                return _from_file(file, stream, detail)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # each of Pillow's decoders fails in its own way
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"It cannot be opened: {error.strerror}.") from error
        if isinstance(error, ValueError) and "closed" in str(error):
            raise DataError(_CLOSED) from error
        raise DataError(f"It is damaged or cut short ({error}). Copy it again.") from error


def as_it_looks(image: Image.Image) -> Image.Image:
    """An upright, opaque copy in mode L or RGB."""
    image.load()
    return _upright(_opaque(image), image)


def looks_like_image(file: Path) -> bool:
    """Whether a file begins as an image does, whatever its name."""
    if not file.is_file():
        return False
    try:
        with _our_pixel_limit(), Image.open(file, formats=FORMATS):
            return True
    except (OSError, ValueError):
        return False


def _from_file(file: Path, stream: BinaryIO, detail: int | None) -> Image.Image:
    try:
        image = Image.open(stream, formats=FORMATS)
    except UnidentifiedImageError:
        if not file.stat().st_size:
            raise DataError("The file is empty. Copy it again.") from None
        if file.suffix.lower() in UNREADABLE:
            kind = file.suffix[1:].upper()
            raise DataError(f"{kind} files cannot be read. Export it as PNG or JPEG.") from None
        raise DataError(
            "It is damaged, or is not really a PNG, JPEG, WebP, BMP, GIF or TIFF. "
            "Export it as one of those."
        ) from None
    with image:
        _check_size(*image.size)  # only the header has been read so far
        if getattr(image, "is_animated", False) and image.format != "MPO":  # MPO: phones' JPEG
            _log.warning("%s has several frames or pages. Only the first is read.", file)
        if detail:
            image.draft(None, (detail, detail))  # a JPEG decodes faster at a fraction
        low_tiles = _tiles_of_low_bytes(image)
        image.load()
        if not low_tiles or (high := np.asarray(image)[:, :, :3]).max() >= 64:
            return as_it_looks(image)
        # Pillow keeps the high byte of 16-bit colour, which for a 10-bit sensor is 0 to 3.
        stream.seek(0)
        with Image.open(stream, formats=FORMATS) as again:
            again.tile = low_tiles
            colour = _from_array(256 * high.astype(np.uint16) + np.asarray(again)[:, :, :3])
        if image.mode == "RGBA":
            colour.putalpha(image.getchannel("A"))
        return _upright(_opaque(colour), image)


def _tiles_of_low_bytes(image: ImageFile.ImageFile) -> list[Any]:
    """For 16-bit colour, a plan for decoding it in the other byte order. Otherwise none."""
    tiles = []
    for decoder, extent, offset, settings in image.tile:
        packing, *rest = settings if isinstance(settings, tuple) else (settings,)
        if not re.fullmatch("RGB[AX]?;16[BLN]", str(packing)):
            return []
        order = sys.byteorder[0].upper() if packing[-1] == "N" else packing[-1]
        other = packing[:-1] + ("L" if order == "B" else "B")
        tiles.append(ImageFile._Tile(decoder, extent, offset, (other, *rest)))
    return tiles


def _upright(image: Image.Image, original: Image.Image) -> Image.Image:
    """Obey the original's orientation, and no other metadata: a fault there harms no pixel."""
    image.info = {}  # so that it is never turned twice
    try:
        turn = _TURNS.get(original.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # a viewer, too, shows such a picture as it lies
        turn = None
    return image.transpose(Image.Transpose[turn]) if turn else image


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MOST_PIXELS:
        raise DataError(
            f"It is {width:,}×{height:,}, and an image may have from 1 to {MOST_PIXELS:,} pixels. "
            "Resize it."
        )


@contextmanager
def _our_pixel_limit() -> Iterator[None]:
    """Lift Pillow's own limit, which is below a phone camera's, and hush its notes on metadata."""
    with _limit_lock, warnings.catch_warnings(action="ignore", category=UserWarning):
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _from_array(values: Array) -> Image.Image:
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[:, :, 0]
    shaped = values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)
    if not shaped or values.dtype.kind not in "buif":
        raise DataError(
            f"It is {values.dtype} of shape {values.shape}. An image is numbers of shape "
            "(height, width) or (height, width, channels), with up to 4 channels."
        )
    low, high = float(values.min()), float(values.max())
    if not -0.5 < low <= high <= 65535:  # NaN fails too
        raise DataError(
            f"Its values run from {low:g} to {high:g}. Scale them to run from 0 to 1, or to 255."
        )
    white = next(white for white in _WHITES if high < white + 1)
    if 255 < white < 65535 and not (values % 257).any():  # a dark 8-bit picture, widened to 16
        white = 65535
    if values.dtype != np.uint8 or white == 1:
        values = np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(values)


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip at 255
        return _from_array(np.asarray(image))
    if not image.has_transparency_data:
        return image.convert("L" if image.mode in ("1", "L") else "RGB")
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    firm = 0.9 * np.asarray(alpha).max()
    tones = image.convert("L").histogram(mask=alpha.point(lambda a: 255 * (a >= firm)))
    # Transparency is white paper, unless all that is drawn on it is too pale to show there.
    page = Image.new("RGB", image.size, "white" if any(tones[:200]) else "black")
    page.paste(image, mask=alpha)
    return page
