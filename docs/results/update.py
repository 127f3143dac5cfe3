"""Write the tables of docs/results.md from the JSON files beside this one."""

import json
from pathlib import Path

from tinymatch.experiments import TABLES
from tinymatch.experiments.plotting import plot_results
from tinymatch.experiments.reporting import markdown

FOLDER = Path(__file__).parent
PAGE = FOLDER.with_suffix(".md")
MARK = "<!-- The rest of this page is written by results/update.py. -->\n"


def saved() -> dict[str, dict]:
    return {name: json.loads((FOLDER / f"{name}.json").read_bytes()) for name in TABLES}


def page() -> str:
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    sections = [
        f"\n{markdown(results)}\n![{results['title']}](results/{name}.png)\n"
        for name, results in saved().items()
    ]
    return introduction + MARK + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
    for name, results in saved().items():
        plot_results(results).savefig(FOLDER / f"{name}.png", dpi=100)
