"""One command marks a class, whatever was handed in."""

import csv
import json
import shutil
import subprocess
import sys

import pytest

pytest.importorskip("jupytext")

from lessons import spine_answers
from lessons.course import grade
from lessons.course.spine import PIECES
from lessons.notebooks import FOLDER

SOLUTIONS, MISTAKES = spine_answers.solutions(), spine_answers.mistakes()
EARLY = list(PIECES)[:4]
TROUBLE = {  # a file's name: its `linear`, and the mark for that
    "loop.py": ("while True:\n        pass", "wrong"),
    "loop in C.py": ("sum(range(10**15))", "timed out"),
    "segfault.py": ("import ctypes\n    ctypes.string_at(0)", "crashed"),
    "exit.py": ("import os\n    os._exit(0)", "crashed"),
    "input.py": ("input('Well? ')", "wrong"),
    "syntax.py": ("return = 1", "wrong"),
}


def code(pieces, **changes):
    return "\n\n\n".join(({name: SOLUTIONS[name] for name in pieces} | changes).values())


def test_a_class_of_thirty(tmp_path):
    folder, expected = tmp_path / "class", {}

    def hand_in(name, text, right, encoding="utf-8", row=None, **marks):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding, newline="\r\n" if "windows" in name else "\n")
        expected[row or name] = dict.fromkeys(right, "right") | marks

    hand_in("all.py", code(PIECES), PIECES)
    for name, (body, verdict) in TROUBLE.items():
        hand_in(
            name, code(EARLY, linear=f"def linear(x, W, b):\n    {body}"), EARLY, linear=verdict
        )
    for piece in list(PIECES)[1:14]:
        text = code(["relu"], **{piece: MISTAKES[piece][0]})
        hand_in(f"bad {piece}.py", text, ["relu"], **{piece: "wrong"})
    cells = [{"cell_type": "code", "source": SOLUTIONS[name]} for name in EARLY]
    hand_in("notebook.ipynb", json.dumps({"cells": cells}), EARLY)
    hand_in("cut short.ipynb", '{"cells": [', [])
    hand_in("windows.py", code(EARLY), EARLY, "utf-8-sig")
    hand_in("utf16.py", code(EARLY), [], "utf-16")
    hand_in("script.py", f"{code(EARLY)}\nprint('done')\nwhile True:\n    pass", EARLY)
    hand_in("=1+1.py", code(EARLY), EARLY, row="'=1+1.py")
    hand_in('Zoë, "李".py', code(EARLY), EARLY)
    hand_in("empty.py", "", [])
    hand_in("work.zip", "", [])
    hand_in("007/my_network.py", code(EARLY), EARLY, row="007/")
    shutil.copytree(FOLDER / "course/spine", folder / "007/course/spine")  # our answers, not theirs
    shutil.copy(FOLDER / "02_gradients.ipynb", folder / "007")
    (folder / ".DS_Store").touch()
    (folder / "@eaDir").mkdir()  # a network drive's own, and no student

    out = tmp_path / "marks.csv"
    command = [sys.executable, "-m", "course.grade", folder, "--out", out, "--seconds", "12"]
    finished = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, check=True)
    assert "with your permissions" in finished.stderr
    assert "1 of 30 have all" in finished.stdout

    with out.open(encoding="utf-8-sig", newline="") as file:
        rows = {row.pop("student"): row for row in csv.DictReader(file)}
    found = {name: {p: row[p] for p in PIECES if row[p] != "undone"} for name, row in rows.items()}
    assert found == expected
    assert (rows["all.py"]["right"], rows["segfault.py"]["right"]) == ("24", "3")
    assert "not UTF-8" in rows["utf16.py"]["notes"]
    assert "not a notebook" in rows["cut short.ipynb"]["notes"]
    assert "Unpack" in rows["work.zip"]["notes"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["nowhere"], "not a folder"),
        (["class"], "is empty"),
        (["class", "--out", "old.csv"], "may hold your own notes"),
        (["class", "--out", "class/one.py"], "must be a .csv"),
        (["class", "--seconds", "0"], "above 0"),
    ],
)
def test_refusals(tmp_path, monkeypatch, capsys, arguments, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "class").mkdir()
    (tmp_path / "old.csv").write_text("mine")
    assert grade.main(arguments) == 1
    assert said in capsys.readouterr().err
    assert (tmp_path / "old.csv").read_text() == "mine"
