"""A table's JSON as Markdown."""

from typing import Any


def markdown(results: dict[str, Any]) -> str:
    """Ours beside the published figures, in percent, then the method and each row's notes."""
    rows, columns = results["rows"], results["columns"]
    on_cpu = all(row["backend"] == "numpy" for row in rows)
    minutes, seconds = ("CPU min", "cpu_seconds") if on_cpu else ("Minutes", "seconds")
    header = [f"{results['quantity'].capitalize()} (%)", *columns]
    header += ["Published", "Seeds", "Items seen", minutes]

    grid = [header, ["---"] * len(header)]
    for row in rows:
        cost = [str(len(row["seeds"])), f"{row['images_seen']:,.0f}", f"{row[seconds] / 60:.1f}"]
        ours = [row["name"], *map(_cell, row["cells"]), _published(row)]
        grid.append(ours + (cost if row["seeds"] else [""] * 3))
    for other in results["others"]:
        grid.append([other["name"], *[""] * len(columns), _published(other), "", "", ""])

    lines = [f"## {results['title']}", "", *(f"| {' | '.join(line)} |" for line in grid)]
    lines += ["", results["method"]]
    if notes := [f"- **{row['name']}.** {note}" for row in rows if (note := _note(row))]:
        lines += ["", *notes]
    return "\n".join(lines) + "\n"


def _cell(cell: dict[str, Any]) -> str:
    value, low, high = (100 * cell[key] for key in ("value", "low", "high"))
    if abs((high - value) - (value - low)) > 1e-6:  # a lopsided interval
        return f"{value:.2f} ({low:.1f} to {high:.1f})"
    return f"{value:.2f} ± {high - value:.2f}"


def _published(row: dict[str, Any]) -> str:
    return " / ".join(str(value) for value in row["published"])


def _note(row: dict[str, Any]) -> str:
    by_seed = zip(*(cell["by_seed"] for cell in row["cells"]), strict=True)
    seeds = "; ".join(" / ".join(f"{100 * value:.2f}" for value in seed) for seed in by_seed)
    return f"{row['departures']} {f'By seed: {seeds}.' if len(row['seeds']) > 1 else ''}".strip()
