"""The diagrams of lessons 2 to 8: what flows where, and a little geometry."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np

from .drawing import flow, panels


def _path(*names: str) -> list[tuple[str, str, str]]:
    return [(start, end, "") for start, end in pairwise(names)]


def _row(y: float, *names: str, first: float = 0) -> dict[str, tuple[float, float]]:
    return {name: (first + k, y) for k, name in enumerate(names)}


def the_spine() -> None:
    encoder = ["2\nrelu, linear", "4\nconvolution", "5\nthe encoder", "6\ntrain, predict"]
    head, lstm, context = "3\nattention, loss", "7\nthe LSTM", "8\nfull context"
    boxes = _row(1.2, *encoder) | {head: (2.5, 0), lstm: (1, 2.4), context: (4, 2.4)}
    arrows = _path(*encoder, context) + _path(head, encoder[3]) + _path(encoder[0], lstm, context)
    flow(boxes, arrows)


def two_differences() -> None:
    x, h, line = 0.8, 0.6, np.linspace(0, 1.6, 50)
    both = panels(2, width=4, height=2.6, sharey=True)
    for axes, name, start in zip(both, ["forward", "central"], [x, x - h], strict=True):
        ends = np.array([start, x + h])
        axes.plot(line, np.sin(line), "k", label="f")
        axes.plot(line, np.sin(x) + np.cos(x) * (line - x), ":", color="C2", label="true slope")
        axes.plot(ends, np.sin(ends), "o-", color="C3", label="measured")
        axes.set_xticks([x - h, x, x + h], ["x − h", "x", "x + h"])
        axes.set(title=f"{name} difference", yticks=[])
    axes.legend(loc="lower right")
    plt.show()


def head() -> None:
    query, support = "query\n(queries, d)", "support\n(items, d)"
    U, V, loss = "U", "V", "loss\none number"
    cosines, scores = "U Vᵀ\n(queries, items)", "z\n(queries, items)"
    boxes = {query: (0, 1.2), support: (0, 0), U: (1.1, 1.2), V: (1.1, 0)}
    boxes |= {cosines: (2, 0.6), scores: (3.2, 0.6), loss: (4.3, 0.6)}
    arrows = [(query, U, "normalise"), (support, V, "normalise"), (cosines, scores, "× α")]
    flow(boxes, arrows + _path(U, cosines) + _path(V, cosines) + _path(scores, loss))


def turning() -> None:
    """The two parts of du, for a vector of length 1."""
    u, du = np.array([0.8, 0.6]), np.array([0.15, 0.75])
    along = (du @ u) * u
    axes, angle = panels(width=4.6, height=2.9), np.linspace(0, np.pi / 2, 40)
    axes.plot(np.cos(angle), np.sin(angle), ":", color="grey")
    for start, step, colour, name, side in [
        (0 * u, u, "black", "u", (6, -12)),
        (u, du, "C0", "du", (4, 2)),
        (u, along, "0.6", "(du · u) u: removed", (6, -8)),
        (u, du - along, "C3", "kept", (-24, 4)),
    ]:
        axes.annotate("", start + step, start, arrowprops={"arrowstyle": "-|>", "color": colour})
        axes.annotate(name, start + step, side, textcoords="offset points", color=colour)
    axes.set(xlim=(-0.05, 2.3), ylim=(-0.05, 1.5), aspect="equal")
    axes.set_axis_off()
    plt.show()


def block() -> None:
    steps = ["x", "conv", "batch_norm", "relu", "max_pool", "y"]
    shapes = ["(n, h, w, C)", "(n, h, w, O)", "as (n·h·w, O)", "(n, h, w, O)"]
    shapes += ["halves h and w", "(n, h/2, w/2, O)"]
    named = [f"{step}\n{shape}" for step, shape in zip(steps, shapes, strict=True)]
    boxes = _row(0, *named) | {"W": (1, 1.1), "gamma, beta, running": (2, 1.1)}
    arrows = _path(*named) + _path("W", named[1]) + _path("gamma, beta, running", named[2])
    flow(boxes, arrows, width=10.5)


def episode() -> None:
    joined, scores = "embed,\nas one batch", "cosine,\ntimes α"
    halves = "first rows:\nsupport", "other rows:\nqueries"
    boxes = {"support\nimages": (0, 1.2), "query\nimages": (0, 0), joined: (1, 0.6)}
    boxes |= {halves[0]: (2, 1.2), halves[1]: (2, 0), scores: (3, 0.6), "attention_loss": (4, 0.6)}
    boxes |= {"correct, from\nthe labels": (4, 1.8)}
    arrows = _path("support\nimages", joined, halves[0], scores, "attention_loss")
    arrows += _path("query\nimages", joined, halves[1], scores)
    flow(boxes, arrows + _path("correct, from\nthe labels", "attention_loss"))


def training_loop() -> None:
    steps = ["draw_episode", "fetch the images", "episode_loss", "Adam's step"]
    boxes = _row(1, *steps) | {"yield the loss": (1.5, 0)}
    flow(boxes, _path(*steps, "yield the loss", steps[0]), width=8)


def lstm_cell() -> None:
    keep, add, write, show = "×#keep", "+", "×#write", "×#show"
    boxes = {"c": (0, 2), keep: (1, 2), add: (2.4, 2), "c′": (5.4, 2), write: (2.4, 1)}
    boxes |= {"f": (1, 0), "i": (2, 0), "g": (2.8, 0), "o": (4.4, 0)}
    boxes |= {"tanh": (3.5, 1), show: (4.4, 1), "h′": (5.4, 1)}
    arrows = _path("c", keep, add, "c′") + _path("f", keep) + _path("i", write, add)
    arrows += _path("g", write) + _path(add, "tanh") + _path("o", show, "h′")
    flow(boxes, [*arrows, ("tanh", show, "s")], width=7.5)


def both_ways() -> None:
    boxes, arrows = {}, []
    for k, t in enumerate("₁₂₃"):
        x, y, right, left = f"x{t}", f"+  y{t}", f"rightward#{t}", f"leftward#{t}"
        boxes |= {x: (2 * k, 0), right: (2 * k - 0.55, 1), left: (2 * k + 0.55, 2), y: (2 * k, 3)}
        arrows += _path(x, right, y) + _path(x, left, y) + _path(x, y)
    arrows += _path(*(f"rightward#{t}" for t in "₁₂₃")) + _path(*(f"leftward#{t}" for t in "₃₂₁"))
    flow(boxes, arrows)


def full_context() -> None:
    support, query = "support g′\n(items, d)", "query f′\n(queries, d)"
    boxes = _row(1.2, support, "bilstm", "G") | {query: (0, 0), "att_lstm": (2, 0), "f": (3, 0)}
    boxes |= {"cosine": (4, 1.2)}
    arrows = _path(support, "bilstm", "G", "cosine") + _path(query, "att_lstm", "f", "cosine")
    flow(boxes, [*arrows, ("G", "att_lstm", "is read")], width=8)
