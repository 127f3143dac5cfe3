"""A picture of each query beside its best matches, and of what the model saw of them all."""

import logging
import textwrap
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from data_tools import Preprocessing
from data_tools.files import written_whole
from data_tools.images import read_image
from tinymatch.prediction.answers import Answer, printable

TILE, GAP, CAPTION, HEADING = 1.0, 0.25, 0.3, 0.55  # inches
PAIR = 2 * TILE + GAP
THUMBNAIL = 224  # pixels
LONGEST_NAME = 24

_log = logging.getLogger(__name__)


def save_sheet(file: Path, answers: Sequence[Answer], preprocessing: Preprocessing) -> None:
    """One row for each answer: the query, then the closest example of each of its best classes."""
    columns = 1 + max(1, *(len(answer.matches) for answer in answers))
    width, height = GAP + columns * PAIR, HEADING + len(answers) * (CAPTION + TILE) + GAP
    figure = Figure(figsize=(width, height))
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), autoscale_on=False)
    page.set_axis_off()
    labels = [match.label for answer in answers for match in answer.matches]
    fonts = _fonts_for("".join([*labels, *(answer.file.name for answer in answers)]))

    def write(x: float, y: float, text: str, **style: str) -> None:
        page.text(x, y, text, style, size=9, family=fonts, parse_math=False, usetex=False)

    @cache
    def tiles(picture: Path) -> tuple[Image.Image, Image.Image]:
        original = read_image(picture, THUMBNAIL).convert("RGB")
        original.thumbnail((THUMBNAIL, THUMBNAIL))
        seen = Image.fromarray(preprocessing(picture).squeeze()).convert("RGB")
        return (
            ImageOps.pad(original, (THUMBNAIL, THUMBNAIL), color="whitesmoke"),
            ImageOps.invert(seen) if preprocessing.kind in ("ink", "drawing") else seen,
        )

    def show(x: float, y: float, picture: Path) -> None:
        for left, tile in zip((x, x + TILE), tiles(picture), strict=True):
            page.imshow(tile, extent=(left, left + TILE, y + TILE, y), interpolation="none")
            page.fill_between([left, left + TILE], y, y + TILE, fc="none", ec="0.7", lw=0.6)

    for column, title in enumerate(("Query", "Best match", "Second", "Third")[:columns]):
        write(GAP + column * PAIR, 0.3, title, weight="bold")
        write(GAP + column * PAIR, 0.48, "as given", color="0.4")
        write(GAP + column * PAIR + TILE, 0.48, "as seen", color="0.4")
    for row, answer in enumerate(answers):
        y = HEADING + row * (CAPTION + TILE) + CAPTION
        write(GAP, y - 0.06, _short(answer.file.name))
        if answer.error:
            write(GAP, y + 0.1, textwrap.fill(answer.error, 60), color="tab:red", va="top")
            continue
        show(GAP, y, answer.file)
        for column, match in enumerate(answer.matches, 1):
            x, colour = GAP + column * PAIR, "black" if column == 1 else "0.4"
            write(x, y - 0.06, _short(match.label, LONGEST_NAME - 6), color=colour)
            write(x + 2 * TILE, y - 0.06, f"{match.probability:.1%}", color=colour, ha="right")
            show(x, y, answer.examples[column - 1])

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        with written_whole(file) as stream:
            figure.savefig(stream, format=file.suffix[1:].lower() or None, dpi=112)


def _short(name: str, longest: int = LONGEST_NAME) -> str:
    name, half = printable(name), longest // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[1 - half :]}"


def _fonts_for(text: str) -> list[str]:
    """Matplotlib's own font, and then installed ones for the scripts that it lacks."""

    def has(font_file: str, letters: set[str]) -> set[str]:
        font = font_manager.get_font(font_file)
        return {letter for letter in letters if font.get_char_index(ord(letter))}

    fonts, missing = ["DejaVu Sans"], set(printable(text))
    missing -= has(font_manager.findfont(fonts[0]), missing)
    for font in font_manager.fontManager.ttflist:
        usable = missing and "Last Resort" not in font.name and Path(font.fname).exists()
        if usable and (found := has(font.fname, missing)):
            fonts.append(font.name)
            missing -= found
    if missing:
        _log.warning("No installed font has %s: the sheet shows boxes.", "".join(sorted(missing)))
    return fonts
