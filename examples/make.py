"""Draw the example images: python -m examples.make

Five symbols in an unsteady hand. The support set is clean, and each query is another drawing
as it might really arrive.
"""

from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from benchmarks.drawings_forms import DRAWING_FORMS
from data_tools.episodes import Array

_t = np.linspace(0, 1, 80)
_turn = 2 * np.pi * _t
_points = 0.8 * np.pi * np.arange(6)

# Each symbol's strokes, as points (x, y) within ±1, with y upwards.
SYMBOLS = {
    "arrow": [[(-1, 0), (1, 0)], [(0.35, 0.55), (1, 0), (0.35, -0.55)]],
    "heart": [
        np.c_[
            np.sin(_turn) ** 3,
            0.15 + np.cos(np.outer(_turn, [1, 2, 3, 4])) @ [0.81, -0.31, -0.12, -0.06],
        ]
    ],
    "house": [
        [(-0.7, 0.2), (-0.7, -0.9), (0.7, -0.9), (0.7, 0.2)],
        [(-0.9, 0.2), (0, 1), (0.9, 0.2), (-0.9, 0.2)],
    ],
    "spiral": [np.c_[_t * np.cos(2.2 * _turn), _t * np.sin(2.2 * _turn)]],
    "star": [np.c_[np.sin(_points), np.cos(_points)]],
}
SHOTS = {"arrow": 1, "heart": 2, "house": 1, "spiral": 1, "star": 3}  # they need not be equal
QUERIES = {
    "chalk.jpg": ("spiral", "chalk on a board"),
    "notebook.jpg": ("house", "blue pen on ruled paper"),
    "pencil.jpg": ("star", "pencil"),
    "table.jpg": ("heart", "a sheet on a table"),
    "transparent.png": ("arrow", "black on transparent"),
}


def draw(symbol: str, rng: Generator) -> Image.Image:
    """One drawing: black on white, 105 pixels a side."""
    zoom = 4
    page = Image.new("L", (105 * zoom, 105 * zoom), 255)
    slant = np.diag([1, -1]) + rng.normal(0, 0.06, (2, 2))
    waves, phases = rng.normal(0, 2.5, (2, 2)), rng.uniform(0, 2 * np.pi, 2)
    for stroke in SYMBOLS[symbol]:
        points = _subdivided(np.array(stroke)) + rng.normal(0, 0.02, 2)
        points = points @ slant + 0.06 * np.sin(points @ waves + phases)
        pixels = zoom * (52 + 38 * points)
        ImageDraw.Draw(page).line(pixels.ravel().tolist(), fill=0, width=10, joint="curve")
    return page.reduce(zoom)


def _subdivided(corners: Array) -> Array:
    """Ten points for each segment, so that a straight line can bend."""
    steps = np.linspace(0, len(corners) - 1, 10 * len(corners) - 9)
    return np.stack([np.interp(steps, range(len(corners)), axis) for axis in corners.T], axis=1)


def make(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for symbol, shots in SHOTS.items():
        (folder / "support" / symbol).mkdir(parents=True, exist_ok=True)
        for number in range(1, shots + 1):
            draw(symbol, rng).save(folder / "support" / symbol / f"{number}.png")
    (folder / "queries").mkdir(exist_ok=True)
    for name, (symbol, form) in QUERIES.items():
        DRAWING_FORMS[form](draw(symbol, rng), rng).save(folder / "queries" / name)


if __name__ == "__main__":
    make(Path(__file__).parent)
