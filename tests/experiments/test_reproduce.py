"""The reproduce command, in its quick form."""

import json
from unittest import mock

import pytest
from PIL import Image

from tinymatch import Trainer, reproduce
from tinymatch.experiments import TABLES, tadam
from tinymatch.experiments.reporting import markdown
from tinymatch.experiments.running import Job


@pytest.fixture
def quick(generated_data, tmp_path, capsys):
    def run(*arguments, out=tmp_path):
        arguments = [*arguments, "--quick", "--json", "--out", str(out), "--data", str(tmp_path)]
        assert reproduce.main(arguments) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("name", TABLES)
def test_every_table_is_written_three_ways(name, quick, tmp_path):
    results, table = quick(name), TABLES[name]()
    assert [row["key"] for row in results["rows"]] == [row.key for row in table.rows]
    for row in results["rows"]:
        assert len(row["cells"]) == len(table.columns)
        assert len(row["published"]) in (0, len(table.columns))
        assert all(c["low"] <= c["value"] <= c["high"] for c in row["cells"])
    stem = tmp_path / f"{name}-quick"
    assert json.loads(stem.with_suffix(".json").read_bytes()) == results
    assert stem.with_suffix(".md").read_text(encoding="utf-8") == markdown(results)
    with Image.open(stem.with_suffix(".png")) as picture:
        assert picture.width > 500


def test_finished_runs_are_skipped(quick):
    first = quick("words")
    with mock.patch.object(Job, "run") as run:
        assert quick("words") == first
    run.assert_not_called()


def test_a_broken_run_is_resumed(quick, interrupt_at, tmp_path):
    row = "words", "--only", "matching"
    with interrupt_at(1):
        assert reproduce.main([*row, "--quick", "--out", str(tmp_path)]) == 130
    with mock.patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as step:
        resumed = quick(*row)
    assert step.call_count == 1
    assert resumed["rows"][0]["cells"] == quick(*row, out=tmp_path / "again")["rows"][0]["cells"]


def test_a_row_is_the_mean_of_the_seeds_that_are_done(quick):
    assert quick("omniglot", "--only", "best:1")["rows"][0]["seeds"] == [1]
    (row,) = quick("omniglot", "--only", "best")["rows"]
    assert row["seeds"] == [0, 1]
    for cell in row["cells"]:
        assert cell["value"] == pytest.approx(sum(cell["by_seed"]) / 2)


def test_the_estimate_is_the_time_of_a_step_times_the_steps_left(generated_data, tmp_path):
    row = TABLES["words"]().with_settings(width=4, steps=600).rows[1]
    with mock.patch("time.perf_counter", side_effect=[10, 16]):  # three steps of 2 s
        assert Job(row, 0, tmp_path).training_seconds() == 1200


@pytest.mark.parametrize(
    "arguments", [("lake", "--only", "views"), ("omniglot", "--only", "fine-tuned")]
)
def test_rows_with_measures_of_their_own_run_on_cupy(arguments, quick, standin):
    assert quick(*arguments, "--backend", "cupy")["rows"][0]["backend"] == "cupy"


def test_the_full_ablation_is_the_papers_recipe(quick, standin):
    configs = [row.config for row in tadam.full_table().rows]
    assert {(c.model.encoder, c.model.width, c.model.learn_scale) for c in configs} == {
        ("resnet12", 64, False)
    }
    lengths = {
        (c.model.cotraining, c.run.steps, c.run.steps * c.optimiser.drop_gap) for c in configs
    }
    assert lengths == {(True, 10_000, 2500), (False, 20_000, 2500)}
    assert all(c.optimiser.separate for c in configs)
    assert len(set(configs)) == 15
    assert quick("tadam", "--full", "--only", "all-1shot", "--backend", "cupy")["rows"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["words"], "Give --data"),
        (["words", "--only", "nothing"], "Its rows are: untrained"),
        (["words", "--full"], "Only tadam"),
    ],
)
def test_mistakes(arguments, message, tmp_path, capsys):
    assert reproduce.main([*arguments, "--out", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err
