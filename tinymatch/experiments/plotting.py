"""A table's JSON as a picture."""

from typing import Any

from matplotlib.figure import Figure


def plot_results(results: dict[str, Any]) -> Figure:
    return _curves(results) if results["table"].startswith("scaling") else _dots(results)


def _dots(results: dict[str, Any]) -> Figure:
    """A panel for each column, and in it each row's interval beside its published figure."""
    rows, columns = results["rows"] + results["others"], results["columns"]
    figure = Figure(
        figsize=(4.5 + 2.2 * len(columns), 1.6 + 0.32 * len(rows)), layout="constrained"
    )
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    marks = {}
    for k, axes in enumerate(panels):
        for y, row in enumerate(rows):
            if "cells" in row:
                value, error = _percent(row["cells"][k])
                marks["ours, with 95% interval"] = axes.errorbar(value, y, xerr=error, fmt="oC0")
            if row["published"]:
                (marks["published"],) = axes.plot(row["published"][k], y, "xC1", zorder=3)
        axes.set(title=columns[k], xlabel=f"{results['quantity']} (%)")
        axes.grid(alpha=0.3)
    panels[0].set_yticks(range(len(rows)), [row["name"] for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(marks.values(), marks.keys(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(results["title"])
    return figure


def _curves(results: dict[str, Any]) -> Figure:
    """Accuracy against α: a line through each metric's fixed values, and a star at its learned."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for colour, metric in (("C0", "cosine"), ("C1", "euclidean")):
        rows = [row for row in results["rows"] if row["key"].startswith(metric)]
        fixed = [row for row in rows if not row["key"].endswith("learned")]
        values = [100 * row["cells"][0]["value"] for row in fixed]
        axes.plot([row["scale"] for row in fixed], values, "o-", color=colour, label=metric)
        for row in rows:
            value, error = _percent(row["cells"][0])
            axes.errorbar(row["scale"], value, error, fmt="none", color=colour)
            if row not in fixed:
                star: dict[str, Any] = {"markersize": 16, "markeredgecolor": "black", "zorder": 3}
                label = f"{metric}, learned α = {row['scale']:.3g}"
                axes.plot(row["scale"], value, "*", color=colour, label=label, **star)
    axes.set(xscale="log", xlabel="scale α", ylabel=f"{results['columns'][0]} accuracy (%)")
    axes.set_title(results["title"])
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _percent(cell: dict[str, float]) -> tuple[float, list[list[float]]]:
    """A cell's value, and its interval in the form that `errorbar` takes."""
    value, low, high = (100 * cell[key] for key in ("value", "low", "high"))
    return value, [[max(value - low, 0)], [max(high - value, 0)]]
