"""Lesson 14 with a reader's own folder, too small to measure anything."""

import pytest

pytest.importorskip("jupytext")

import numpy as np

from lessons import notebooks, running
from lessons.course.alphabet import LETTERS, photograph


def test_four_symbols_of_six_drawings_show_no_gain_and_say_why(tmp_path):
    rng = np.random.default_rng(0)
    for name in "ba", "ke", "mi", "su":
        (tmp_path / name).mkdir()
        for k, picture in enumerate(photograph(LETTERS[name], 6, rng)):
            picture.save(tmp_path / name / f"{k}.jpg")
    source = notebooks.read_source(notebooks.FOLDER / "src/14_your_own_alphabet.py")
    cells = running.with_settings(source, {"FOLDER": str(tmp_path)})
    with running.fresh_kernel({}) as kernel:
        assert list(running.execute(cells, kernel, again=False)) == []

    said = "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", []))
    assert "4 test drawings is worth 25.0 points" in said and "accuracy is above 47%" in said
    assert "no mistake to study" in said and "Do not rely on these thresholds" in said
    assert "no gain to measure" in said and "±" not in said
