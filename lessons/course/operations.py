"""Lesson 12's view of a GPU's queue, for which no GPU is needed."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from data_tools import Dataset, Split, sample_episode
from tinymatch import Config, build_model
from tinymatch.training import Adam

from .drawing import panels


def count_operations(config: Config, dataset: Dataset[Split]) -> int:
    """A step's arithmetic operations on the parameters, or on what was computed from them."""
    count = 0

    class Tallied(np.ndarray):
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
            nonlocal count
            count += 1
            if "out" in options:
                options["out"] = tuple(map(np.asarray, options["out"]))
            plain = (np.asarray(x) if isinstance(x, Tallied) else x for x in inputs)
            return np.asarray(getattr(ufunc, method)(*plain, **options)).view(Tallied)

    model, size = build_model(config, dataset), config.episode
    optimiser = Adam(model.parameters().values())
    for parameter in model.parameters().values():
        parameter.value, parameter.grad = (
            a.view(Tallied) for a in (parameter.value, parameter.grad)
        )
    optimiser.values, optimiser.grads = (
        a.view(Tallied) for a in (optimiser.values, optimiser.grads)
    )
    rng = np.random.default_rng(0)
    episode = sample_episode(dataset.train, rng, size.way, size.shot, size.queries, size.tasks)
    model.loss(episode)[1]()
    optimiser.step(0)
    return count


def show_queues() -> None:
    """A sketch of host and device over two steps, each of five kernels."""
    cases = [
        ("1. small arrays", 0.25, False),
        ("2. large arrays", 2.0, False),
        ("3. large arrays, reading each loss", 2.0, True),
    ]
    axes = panels(1, 9, 3.6)
    for row, (title, kernel, reads) in enumerate(cases):
        host = device = 0.0
        top = -3.4 * row
        for colour in "C0", "C1":
            axes.barh(top, 3, left=host, color="0.88", edgecolor="white")
            axes.text(host + 1.5, top, "draw", ha="center", va="center", size=9)
            host += 3
            for _ in range(5):
                axes.barh(top, 1, left=host, color=colour, alpha=0.5, edgecolor="white")
                host += 1
                device = max(device, host)
                axes.barh(top - 1, kernel, left=device, color=colour, edgecolor="white")
                device += kernel
            if reads:
                axes.text((host + device) / 2, top, "waits", ha="center", va="center", size=9)
                host = device
        axes.text(0, top + 0.65, title)
    ticks = [-3.4 * row - lane for row in range(3) for lane in (0, 1)]
    axes.set_yticks(ticks, 3 * ["host launches", "device runs"], size=9)
    axes.set(xticks=[], xlabel="time (blue: the first step; orange: the second)")
    axes.spines["left"].set_visible(False)
    plt.show()
