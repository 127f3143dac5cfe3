"""Pictures that the commands and the lessons share.

Each function returns a Figure that belongs to no window: save it, or end a notebook cell with it.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from data_tools import Episode
from tinymatch.backend import Array, to_host


def plot_curves(history: list[dict[str, Any]]) -> Figure:
    """The loss, the validation accuracy with its 95% interval, and α, against the step."""
    scaled = any(row.get("scale") is not None for row in history)  # not every model has an α
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    loss, accuracy, *scale = figure.subplots(1, 2 + scaled, sharex=True)

    def series(key: str) -> tuple[Array, Array]:
        rows = [row for row in history if row.get(key) is not None]
        return np.array([row["step"] for row in rows]), np.array([row[key] for row in rows])

    loss.plot(*series("loss"), label="training")
    loss.plot(*series("val_loss"), "o-", color="C1", label="validation")
    loss.legend()
    steps, values = series("val_accuracy")
    accuracy.errorbar(steps, 100 * values, 100 * series("val_ci95")[1], fmt="o-", color="C1")
    if scaled:
        scale[0].plot(*series("scale"))
    titles = "Loss", "Validation accuracy (%)", "Scale α"
    for axes, title in zip(figure.axes, titles, strict=False):
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
    return figure


def show_image(axes: Any, image: Array) -> None:
    """One (height, width, channels) image, uint8 or in [0, 1]. One channel is drawn as ink."""
    image = to_host(image)
    image = image / 255 if image.dtype == np.uint8 else image.clip(0, 1)
    axes.imshow(image[..., 0] if image.shape[2] == 1 else image, cmap="gray_r", vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[])


def plot_episode(episode: Episode, answers: Array | None = None, task: int = 0) -> Figure:
    """One task: the support set by class above, the queries below, and any answers given."""
    support_labels = to_host(episode.support_labels)[task]
    truth = to_host(episode.query_labels)[task]
    columns = max(len(support_labels), len(truth))
    figure = Figure(figsize=(1.1 * columns + 0.4, 2.8), layout="constrained")
    top, bottom = figure.subplots(2, columns, squeeze=False)
    for axes, item in zip(top, np.argsort(support_labels, kind="stable"), strict=False):
        show_image(axes, episode.support[task, int(item)])
        axes.set_title(f"class {support_labels[item]}", fontsize=10)
    for k, axes in enumerate(bottom[: len(truth)]):
        show_image(axes, episode.query[task, k])
        if answers is None:
            axes.set_title("?", fontsize=10)
        elif (answer := int(answers[k])) == truth[k]:
            axes.set_title(f"{answer} ✓", fontsize=10, color="tab:green")
        else:
            axes.set_title(f"{answer} ✗ (is {truth[k]})", fontsize=10, color="tab:red")
    for axes in [*top[len(support_labels) :], *bottom[len(truth) :]]:
        axes.set_axis_off()
    top[0].set_ylabel("support")
    bottom[0].set_ylabel("queries")
    return figure
