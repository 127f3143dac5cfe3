"""Invent an alphabet, and write its characters by hand.

A point is a complex number x + iy, with y downwards; a stroke is a row of points; a character is
an array (strokes, POINTS) that about fills the square from −1 − i to 1 + i.
"""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from data_tools.episodes import Array

POINTS = 15  # along each stroke
_ALONG = np.linspace(0, 1, POINTS)
_ANCHORS = np.array([x + 1j * y for x in (-1, 0, 1) for y in (-1, 0, 1)])  # where strokes meet

# A stroke that most characters of an alphabet share: a headline, a baseline, or a stem.
_MOTIFS = ((-1 - 1j, 1 - 1j), (-1 + 1j, 1 + 1j), (-1 - 1j, -1 + 1j), (1 - 1j, 1 + 1j), (-1j, 1j))


@dataclass(frozen=True)
class _Style:
    """What the characters of one alphabet have in common."""

    curves: float  # the chance that a piece of a stroke is an arc
    diagonals: float  # the chance that a slanting piece is kept
    marks: float  # the chance of a ring or a tick
    pieces: int  # about how many lines and arcs make a character
    aspect: float  # width / height
    slant: float
    motif: tuple[complex, complex] | None


def invent_alphabet(rng: np.random.Generator, characters: int) -> list[Array]:
    """Characters in one random style, no two of them alike."""
    style = _Style(
        curves=rng.choice([0.1, 0.4, 0.7, 0.95]),
        diagonals=rng.choice([0.1, 0.4, 1.0]),
        marks=rng.choice([0.05, 0.25, 0.6]),
        pieces=int(rng.integers(3, 6)),
        aspect=rng.uniform(0.7, 1.15),
        slant=rng.normal(0, 0.1),
        motif=_MOTIFS[rng.integers(len(_MOTIFS))] if rng.random() < 0.4 else None,
    )
    alphabet: list[Array] = []
    inked = np.zeros((0, 36), dtype=bool)  # for each character, the cells of a 6×6 grid it visits
    while len(alphabet) < characters:
        character = _invent_character(rng, style)
        x, y = character.real, character.imag
        if min(np.ptp(x), np.ptp(y)) < 1:
            continue
        x, y = (x - x.min()) / np.ptp(x) * 2 - 1, (y - y.min()) / np.ptp(y) * 2 - 1
        cells = np.zeros(36, dtype=bool)
        cells[((x + 1) * 2.9).astype(int) * 6 + ((y + 1) * 2.9).astype(int)] = True
        if (inked != cells).sum(axis=1).min(initial=36) >= 7:
            inked = np.vstack([inked, cells])
            alphabet.append(style.aspect * x - style.slant * y + 1j * y)
    return alphabet


def _invent_character(rng: np.random.Generator, style: _Style) -> Array:
    """Walk between anchors in lines and arcs, now and then lifting the pen to branch off."""
    strokes: list[Array] = []
    visited = [complex(_ANCHORS[rng.integers(len(_ANCHORS))])]
    if style.motif and rng.random() < 0.85:
        start, end = style.motif
        strokes.append(_arc(start, end, 0))
        visited = [start, end, (start + end) / 2]
    pen = visited[-1]
    pieces = style.pieces + rng.integers(-1, 2)
    for _ in range(30):
        if len(strokes) >= pieces:
            break
        start = visited[rng.integers(len(visited))] if rng.random() < 0.3 else pen
        end = complex(_ANCHORS[rng.integers(len(_ANCHORS))])
        step = end - start
        if step == 0 or (step.real * step.imag and rng.random() > style.diagonals):
            continue
        turn = 0.0
        if rng.random() < style.curves:  # short pieces may curl further than long ones
            turn = rng.uniform(1.8, 4.6 if abs(step) < 1.5 else 3.1) * (-1) ** rng.integers(2)
        piece = _arc(start, end, turn)
        if not _crowds(piece, strokes):
            strokes.append(piece)
            visited.append(pen := end)

    if rng.random() < style.marks:
        if rng.random() < 0.5:  # a ring at the end of the last stroke
            heading = np.sign(strokes[-1][-1] - strokes[-1][-2])
            mark = pen + 0.33j * heading * (1 - np.exp(2j * np.pi * _ALONG))
        else:  # a tick in the emptiest place
            room = abs(_ANCHORS[:, None] * 0.8 - np.ravel(strokes)).min(axis=1)
            spot, half = _ANCHORS[room.argmax()] * 0.8, 0.2 * 1j ** (rng.integers(4) / 2)
            mark = _arc(spot - half, spot + half, 0)
        if not _crowds(mark, strokes[:-1]):
            strokes.append(mark)
    return np.array(strokes)


def _crowds(piece: Array, strokes: list[Array]) -> bool:
    """Whether a piece runs along the strokes so far, which is a scribble. Crossing is fine."""
    gaps = abs(piece[2:-2, None] - np.ravel(strokes)).min(axis=1, initial=np.inf)
    return bool((gaps < 0.28).sum() > 3)


def _arc(start: complex, end: complex, turn: float) -> Array:
    """A piece of a circle whose direction turns by `turn` radians on the way; 0 is a line."""
    path = np.expm1(1j * turn * _ALONG) / np.expm1(1j * turn) if turn else _ALONG
    return np.asarray(start + (end - start) * path, dtype=complex)


def write_by_hand(rng: np.random.Generator, character: Array, hands: int) -> Array:
    """The character as `hands` different writers put it on the page: (hands, strokes, POINTS)."""

    def scatter(spread: float, *shape: int) -> Array:
        return spread * (rng.normal(size=shape) + 1j * rng.normal(size=shape))

    # Each stroke misses its two ends a little, and bows.
    habits = np.array([1 - _ALONG, _ALONG, np.sin(np.pi * _ALONG), np.sin(2 * np.pi * _ALONG) / 2])
    z: Array = character + scatter(0.04, hands, len(character), len(habits)) @ habits

    # Slow waves change the proportions. They move nearby points alike, so joins stay joined.
    for _ in range(3):
        phase = (z * scatter(1.3, hands, 1, 1)).real + rng.uniform(0, 2 * np.pi, (hands, 1, 1))
        z = z + scatter(0.07, hands, 1, 1) * np.sin(phase)

    # Size and tilt (a complex factor), squash and shear (the conjugate's), and place on the page.
    z = z * np.exp(scatter(0.1, hands, 1, 1)) + z.conj() * scatter(0.07, hands, 1, 1)
    z = 0.57 * z + scatter(0.105, hands, 1, 1)
    reach = np.maximum(abs(z.real), abs(z.imag)).max(axis=(1, 2), keepdims=True)
    return np.asarray(z / np.maximum(1, reach / 0.95))  # keep it all on the page


def render(drawings: Array, size: int, pens: Array) -> Array:
    """Ink drawings on pages from −1 − i to 1 + i: uint8 (drawings, size, size, 1), ink = 255.

    `pens` holds each drawing's line width, as a fraction of the page's.
    """
    zoom = max(2, math.ceil(84 / size))  # draw large and shrink, for smooth edges
    side = size * zoom
    scroll = Image.new("L", (side, side * len(drawings)))  # the pages, one under another
    draw = ImageDraw.Draw(scroll)
    page_tops = 1j * side * np.arange(len(drawings))[:, None, None]
    lines = ((drawings + 1 + 1j) * side / 2 + page_tops).view(float).tolist()  # x, y, x, y, ...
    for strokes, pen in zip(lines, pens, strict=True):
        width = round(pen * side)
        for stroke in strokes:
            draw.line(stroke, fill=255, width=width, joint="curve" if width > 5 else None)
    return np.asarray(scroll.reduce(zoom)).reshape(-1, size, size, 1)
