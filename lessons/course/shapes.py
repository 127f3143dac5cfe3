"""Pictures of the arrays in lessons 2 to 8: their shapes, and which numbers go where."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Polygon, Rectangle

from .drawing import panels

PALE, BLUE, RED, GREEN, GOLD = "#eef2f6", "#9ec5e5", "#f2a6a0", "#a8d8a8", "#f6d98b"
SQUARE = 0.21  # inches across one element


def _canvas(width: float, top: float, bottom: float) -> Any:
    """Axes measured in elements, with y downwards."""
    axes = panels(1, SQUARE * width, SQUARE * (bottom - top))
    axes.set(xlim=(0, width), ylim=(bottom, top), aspect="equal")
    axes.set_axis_off()
    return axes


def _grid(axes: Any, x: float, y: float, shape: tuple[int, int], *paints: tuple[Any, str]) -> None:
    colours = np.full(shape, PALE)
    for where, colour in paints:
        colours[where] = colour
    for (i, j), colour in np.ndenumerate(colours):
        axes.add_patch(Rectangle((x + j, y + i), 1, 1, facecolor=colour, edgecolor="white"))
    axes.add_patch(Rectangle((x, y), shape[1], shape[0], fill=False, linewidth=0.8))


def matrices(terms: Sequence[Any], caption: str = "", **sizes: int) -> None:
    """A row of signs, and of arrays given as (name, rows, columns, (where, colour), ...)."""

    def size(label: str) -> int:
        return sizes.get(label, 1)

    def room(term: Any) -> float:
        return 1.5 + 0.45 * len(term) if isinstance(term, str) else max(size(term[2]), 5.5)

    tallest = max(size(term[1]) for term in terms if not isinstance(term, str))
    width = max(sum(map(room, terms)) + 2, 0.36 * len(caption))
    axes = _canvas(width, -tallest / 2 - 2, tallest / 2 + 2 + 1.6 * bool(caption))
    x, centred = (width - sum(map(room, terms))) / 2, {"ha": "center", "va": "center"}
    for term in terms:
        middle, x = x + room(term) / 2, x + room(term)
        if isinstance(term, str):
            axes.text(middle, 0, term, size=12, **centred)
            continue
        name, rows, columns, *paints = term
        shape = size(rows), size(columns)
        _grid(axes, middle - shape[1] / 2, -shape[0] / 2, shape, *paints)
        axes.text(middle, -shape[0] / 2 - 0.9, name, size=11, **centred)
        label = f"({rows}, {columns})" if rows else f"({columns},)"
        axes.text(middle, shape[0] / 2 + 0.9, label, size=9, color="0.35", **centred)
    axes.text(width / 2, tallest / 2 + 2.6, caption, size=9.5, **centred)
    plt.show()


def linear_layer() -> None:
    at, sizes = np.s_, {"n": 4, "p": 3, "q": 5}
    touched = [at[1], GOLD], [at[:, 3], BLUE], [at[1, 3], GREEN]
    matrices(
        [
            *[("x", "n", "p", (at[1, 2], GOLD)), "@", ("W", "p", "q", (at[0, 3], BLUE)), "+"],
            *[("b", "", "q", (at[0, 3], BLUE)), "=", ("y", "n", "q", *touched)],
        ],
        "An input touches a row of y. A weight or a bias touches a column.",
        **sizes,
    )


def convolution_product() -> None:
    at = np.s_
    matrices(
        [
            *[("X", "m", "9C", (at[2], GOLD)), "@", ("W, reshaped", "9C", "O", (at[:, 1], BLUE))],
            *["=", ("y, flattened", "m", "O", (at[2, 1], GREEN))],
        ],
        "One pixel's patch, times one filter, gives one channel of that pixel.",
        **{"m": 11, "9C": 9, "O": 4},
    )


def shared_statistics() -> None:
    at = np.s_
    matrices(
        [
            *[("batch norm", "m", "C", (at[:, 1], GOLD)), "          "],
            ("layer norm (exercise 1)", "m", "C", (at[2], GOLD)),
        ],
        "The values that share a mean and a variance. A row is an example, or a pixel.",
        m=6,
        C=4,
    )


def held_out() -> None:
    at, sizes = np.s_, {"classes": 8, "drawings": 9}
    by_class = (at[:4], BLUE), (at[4:6], GOLD), (at[6:], RED)
    by_image = (at[:, :5], BLUE), (at[:, 5:7], GOLD), (at[:, 7:], RED)
    matrices(
        [
            *[("the ordinary way", "classes", "drawings", *by_image), "      "],
            ("our way", "classes", "drawings", *by_class),
        ],
        "Blue is for training, gold for validation and red for the test.",
        **sizes,
    )


def dealing() -> None:
    """An episode of 3 ways, 2 shots and 1 query."""
    at, colours = np.s_, (BLUE, GOLD, GREEN)
    table = zip([at[5, [1, 4, 6]], at[1, [0, 3, 7]], at[3, [2, 4, 5]]], colours, strict=True)
    chosen = [(at[row], colour) for row, colour in enumerate(colours)]
    support = zip([at[0, [1, 4]], at[0, [2, 3]], at[0, [0, 5]]], colours, strict=True)
    query = zip([at[0, 2], at[0, 0], at[0, 1]], colours, strict=True)
    matrices(
        [
            *[("the split", "classes", "drawings", *table), "→"],
            *[("chosen", "way", "shot + queries", *chosen), "  →  "],
            *[("support", "", "way · shot", *support), "and"],
            ("query", "", "way · queries", *query),
        ],
        "Row r of chosen gets label r. Its first two columns are shuffled into the support set.",
        **{"classes": 7, "drawings": 8, "way": 3, "shot + queries": 3},
        **{"way · shot": 6, "way · queries": 3},
    )


def gate_inputs() -> None:
    at = np.s_
    gates = [(at[:, 3 * k : 3 * k + 3], c) for k, c in enumerate([BLUE, GOLD, GREEN, RED])]
    matrices(
        [
            *[("[x, h]", "n", "p + d", (at[:, 2:], "#cccccc")), "@", ("W", "p + d", "4d", *gates)],
            *["+ b =", ("$z_i$        $z_f$        $z_o$        $z_g$", "n", "4d", *gates)],
        ],
        **{"n": 2, "p + d": 5, "4d": 12},
    )


def one_read() -> None:
    at = np.s_
    matrices(
        [
            *["softmax(", ("H", "queries", "d", (at[1], GOLD)), "@", ("Gᵀ", "d", "items"), ")  @"],
            *[("G", "items", "d"), "=", ("R", "queries", "d", (at[1], GOLD))],
        ],
        "G is used twice. Each row of R depends on one row of H, and on all of G.",
        queries=3,
        d=4,
        items=5,
    )


def volumes(*blocks: tuple[str, float, float, str], between: str = "→") -> None:
    """Boxes given as (name, side, depth, shape): an image's side, with its channels behind."""
    rooms = [max(side + depth, 6.5) + 2 for _, side, depth, _ in blocks]
    half = max(side + depth for _, side, depth, _ in blocks) / 2
    axes, centred = _canvas(sum(rooms), -half - 2, half + 2), {"ha": "center", "va": "center"}
    for k, (name, side, depth, shape) in enumerate(blocks):
        middle = sum(rooms[:k]) + rooms[k] / 2
        corner = np.array([middle - (side + depth) / 2, (depth - side) / 2])
        across, down, back = np.array([[side, 0], [0, side], [depth, -depth]])
        faces = (corner, across, down), (corner, across, back), (corner + across, down, back)
        for (start, a, b), colour in zip(faces, [BLUE, PALE, "#c9d6e2"], strict=True):
            points = [start, start + a, start + a + b, start + b]
            axes.add_patch(Polygon(points, facecolor=colour, edgecolor="black", linewidth=0.7))
        axes.text(middle, -half - 1, name, size=10, **centred)
        axes.text(middle, half + 1, shape, size=9, color="0.35", **centred)
        axes.text(sum(rooms[:k]), 0, between if k else "", size=12, **centred)
    plt.show()


def many_filters() -> None:
    volumes(
        ("one image", 6, 1.2, "(height, width, C)"),
        ("each of O filters", 1.8, 1.2, "(3, 3, C)"),
        ("makes one channel", 6, 0.15, "(height, width)"),
        ("of the output", 6, 2.4, "(height, width, O)"),
    )


def conv4() -> None:
    after = [(f"block {k}", s / 4, 2, f"({s}, {s}, 64)") for k, s in enumerate([14, 7, 3, 1])]
    volumes(("a drawing", 7, 0.1, "(28, 28, 1)"), *after)


def nine_shifts() -> None:
    """A 3×3 image in its padding, and the window that each (u, v) cuts out."""
    axes = _canvas(9 * 5.6, -2, 5.5)
    axes.figure.set_size_inches(10, 1.6)
    for k, (u, v) in enumerate(np.ndindex(3, 3)):
        x = 0.3 + 5.6 * k
        _grid(axes, x, 0, (5, 5), (np.s_[1:4, 1:4], BLUE))
        for i, j in np.ndindex(3, 3):
            axes.text(x + j + 1.5, i + 1.55, 3 * i + j + 1, ha="center", va="center", size=8)
        axes.add_patch(Rectangle((x + v, u), 3, 3, fill=False, edgecolor="C3", linewidth=2))
        axes.text(x + 2.5, -0.6, f"u = {u}, v = {v}", ha="center", size=9)
    plt.show()
