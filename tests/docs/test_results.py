"""The published figures are the committed JSON's, and that came from today's recipes."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from tinymatch.experiments import TABLES
from tinymatch.experiments.collecting import AVERAGED, _averaged
from tinymatch.recipes.stored import stored_config

UPDATE = runpy.run_path(str(Path(__file__).parents[2] / "docs/results/update.py"))
# Where docs/results.md says that we have run fewer seeds than `reproduce` does.
SEEDS_RUN = {"tadam-paper": 1}


def as_read(config):
    """Some defaults have changed since format 1, in ways that these runs do not read."""
    if config.data.preprocessing == "drawing":  # Omniglot's arrays are the same under both.
        config = config.replace(preprocessing="symbol")
    if config.data.dataset != "text":
        config = config.replace(word_split="hashed")
    return config if config.model.head == "maml" else config.replace(inner_way=0)


def test_the_pages_show_the_saved_figures():
    for page, text in UPDATE["pages"]().items():
        assert page.read_text(encoding="utf-8") == text, "run docs/results/update.py"


@pytest.mark.parametrize("name", TABLES)
def test_every_row_was_run_with_its_recipe_and_all_its_seeds(name):
    saved, table = UPDATE["saved"]()[name], TABLES[name]()
    assert saved["method"] == table.method
    for result, row in zip(saved["rows"], table.rows, strict=True):
        assert as_read(stored_config(result["settings"])) == as_read(row.config)
        assert (result["name"], result["departures"]) == (row.name, row.departures)
        assert len(result["seeds"]) == (SEEDS_RUN.get(name, row.seeds) if row.trained else 0)


def test_seeds_that_were_run_apart_join_as_if_they_had_been_run_together():
    row = TABLES["tadam"]().rows[0]

    def of(*seeds, row=row):
        runs = {
            k: {"cells": [{"value": k * k / 8, "low": k / 4, "high": k}], "backend": "numpy"}
            | dict.fromkeys(AVERAGED, 3 * k + 3)
            for k in seeds
        }
        return _averaged(row, runs)

    assert UPDATE["joined"](of(0, 2), of(1)) == of(0, 1, 2)
    assert UPDATE["joined"](of(0, 2), of(2)) == of(2)
    longer = replace(row, config=row.config.replace(steps=10**6))
    assert UPDATE["joined"](of(0), of(1, row=longer)) == of(1, row=longer)
