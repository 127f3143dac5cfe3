"""Arrays drawn as grids of squares, to show a shape or a layout."""

from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Rectangle

from .drawing import panels

PALE = ("white", "#aecdea", "#fdcf9e", "#b5e0ae", "#f4b0b0", "#d3c3e6", "#e4e4e4")
WHITE, BLUE, ORANGE, GREEN, RED, PURPLE, GREY = range(7)


@dataclass
class Grid:
    title: str
    colours: Any  # a matrix of positions in PALE, or anything that broadcasts to the text's shape
    text: Any = ""  # what to write in each square
    rows: str = ""  # what the rows stand for
    columns: str = ""
    stretch: float = 1  # the width of a square


def grids(*items: Grid | str, square: float = 0.3) -> None:
    """Grids side by side, with any signs between them. `square` is a side in inches."""
    placed, x = [], 0.0
    for item in items:
        if isinstance(item, str):
            width = 0.6 + 0.4 * max(map(len, item.split("\n")))
            placed.append((item, x + width / 2, None, None))
        else:
            colours, text = np.broadcast_arrays(np.atleast_2d(item.colours), item.text)
            x += 0.8 * bool(item.rows)
            width = colours.shape[1] * item.stretch
            placed.append((item, x, colours, text))
        x += width + 0.4
    half = max(len(colours) for _, _, colours, _ in placed if colours is not None) / 2
    axes = panels(1, square * (x + 2), square * (2 * half + 3.2))
    axes.set(xlim=(-1, x + 1), ylim=(-half - 1.2, half + 2), aspect="equal")
    axes.set_axis_off()
    for item, left, colours, text in placed:
        if isinstance(item, str):
            axes.text(left, 0, item, ha="center", va="center", size=12 if len(item) < 3 else 10)
        else:
            _draw(axes, item, left, colours, text)
    plt.show()


def _draw(axes: Any, grid: Grid, left: float, colours: Any, text: Any) -> None:
    top, middle = len(colours) / 2, left + colours.shape[1] * grid.stretch / 2
    for (i, j), colour in np.ndenumerate(colours):
        x, y = left + j * grid.stretch, top - i - 1
        axes.add_patch(Rectangle((x, y), grid.stretch, 1, fc=PALE[int(colour)], ec="0.5", lw=0.6))
        if str(text[i, j]):
            axes.text(x + grid.stretch / 2, y + 0.46, text[i, j], ha="center", va="center", size=9)
    axes.text(middle, top + 0.3, grid.title, ha="center", va="bottom", size=10)
    axes.text(middle, -top - 0.25, grid.columns, ha="center", va="top", size=9, color="0.35")
    axes.text(left - 0.2, 0, grid.rows, ha="right", va="center", size=9, color="0.35", rotation=90)
