"""The build, on a made-up lesson. Only `python -m lessons.build` runs the real ones."""

import re

import pytest

pytest.importorskip("jupytext")

import nbformat
from nbformat.v4 import new_code_cell, new_output

from lessons import build, notebooks, running
from lessons.course.marking import RIGHT, UNDONE, WRONG

EXERCISE = """
# %% tags=["exercise"]
answer = None
mark(answer)

# %% tags=["solution"]
answer = 6 * 7

# %% tags=["mistake"]
answer = 6 + 7
"""
LESSON = f"""# %% [markdown]
# # Sums

# %% tags=["settings"]
DATASET = "glyphs"  # or "omniglot"
BACKEND = "numpy"

# %%
def mark(answer):
    print({{None: {UNDONE!r}, 42: {RIGHT!r}}}.get(answer, {WRONG!r}))
{EXERCISE}{EXERCISE}
# %%
print(DATASET, answer)
"""


@pytest.fixture
def course(tmp_path, monkeypatch):
    """A lessons folder that holds the made-up lesson."""
    folder = tmp_path / "lessons"
    for name in "src", "course":
        (folder / name).mkdir(parents=True)
    for name in "README.md", "matching_net.py", "course/__init__.py":
        (folder / name).touch()
    (folder / "src/01_sums.py").write_text(LESSON, encoding="utf-8")
    monkeypatch.setattr(notebooks, "FOLDER", folder)
    monkeypatch.setattr(running, "FOLDER", folder)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    return folder


@pytest.fixture
def no_kernel(monkeypatch):
    """In place of a kernel, which is slow to start, every marker says what it should."""

    def execute(cells):
        for cell in cells:
            if said := running.EXPECTED.get(notebooks.role(cell)):
                cell.outputs = [new_output("stream", text=said)]
        return cells

    monkeypatch.setattr(running, "execute", execute)


def rewrite(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def test_a_lesson_is_run_with_its_exercises_undone_and_its_solutions_folded(course):
    assert build.main([]) == 0
    notebook = nbformat.read(course / "01_sums.ipynb", as_version=4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == [1, 2, 3, 4, 5]
    assert code[2].outputs[0].text == f"{UNDONE}\n"
    assert code[-1].outputs[0].text == "glyphs None\n"
    folded = [cell.source for cell in notebook.cells if cell.source.startswith("<details>")]
    assert len(folded) == 2 and "6 * 7" in folded[0]
    assert "6 + 7" not in notebooks.as_text(notebook)


def test_a_false_claim_fails_the_build_and_writes_nothing(course, capsys):
    rewrite(course / "src/01_sums.py", "print(DATASET, answer)", "assert 2 + 2 == 5")
    assert build.main([]) == 1
    assert "AssertionError" in capsys.readouterr().err
    assert not (course / "01_sums.ipynb").exists()


def test_check_notices_a_missing_stale_or_stray_notebook(course, no_kernel, capsys):
    def complaint():
        return capsys.readouterr().err if build.main(["--check"]) else None

    assert "01_sums.ipynb is missing" in complaint()
    build.main([])
    assert complaint() is None
    (course / "02_old.ipynb").touch()
    assert "02_old.ipynb has no source" in complaint()
    (course / "02_old.ipynb").unlink()

    built = (course / "01_sums.ipynb").read_bytes()
    rewrite(course / "src/01_sums.py", "6 * 7", "7 * 6")
    assert "does not match its source" in complaint()
    assert (course / "01_sums.ipynb").read_bytes() == built


def test_a_teachers_copy_has_no_solutions_and_stands_alone(course, no_kernel, tmp_path):
    out = tmp_path / "for students"
    assert build.main(["--no-solutions", "--out", str(out), "--dataset", "omniglot"]) == 0
    text = (out / "01_sums.ipynb").read_text(encoding="utf-8")
    assert "answer = None" in text and "6 * 7" not in text and "Solution" not in text
    assert "DATASET = 'omniglot'" in text and r"BACKEND = \"numpy\"" in text
    assert (out / "course/__init__.py").exists() and not (out / "src").exists()
    assert not (course / "01_sums.ipynb").exists()


@pytest.mark.parametrize("name", ["1", "01", "sums", "01_sums", "lessons/01_sums.ipynb"])
def test_a_lesson_is_found_by_number_or_name(course, name):
    (course / "src/02_other.py").touch()
    assert build.parse([name]).sources == [course / "src/01_sums.py"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["99"], "There are: 01_sums"),
        (["--no-solutions"], "Add --out"),
        (["--backend", "cupy"], "Add --out"),
        (["--check", "--no-solutions"], "writes nothing"),
        (["--no-solutions", "--out", "lessons"], "outside the lessons folder"),
    ],
)
def test_a_mistaken_command_is_refused(course, arguments, message, capsys, monkeypatch):
    monkeypatch.chdir(course.parent)
    with pytest.raises(SystemExit):
        build.main(arguments)
    assert message in capsys.readouterr().err


GOOD = [("exercise", UNDONE), ("solution", RIGHT), ("mistake", WRONG)]


@pytest.mark.parametrize(
    ("second", "fault"),
    [
        ([("exercise", RIGHT), *GOOD[1:]], "of the exercise"),
        ([GOOD[0], ("solution", WRONG), GOOD[2]], "of the solution"),
        ([*GOOD, ("mistake", RIGHT)], "of the mistake"),
        (GOOD[:2], "needs a solution and a mistake"),
        ([*GOOD, ("soluton", "")], "unknown"),
        ([], "fewer than two"),
    ],
)
def test_a_marker_that_misjudges_is_a_fault(second, fault):
    cells = [
        new_code_cell(metadata={"tags": [tag]}, outputs=[new_output("stream", text=said)])
        for tag, said in GOOD + second
    ]
    (found,) = running.marking_faults(cells)
    assert fault in found


@pytest.mark.parametrize(
    ("stream", "text", "clean"),
    [
        ("stdout", "0.2 (1/5) times the truth, at 3/4 of dβ/m", True),
        ("stdout", "Saved to /home/me/model.npz", False),
        ("stdout", r"Saved to C:\Users\me", False),
        ("stdout", "<Legend at 0x7f70a9>", False),
        ("stdout", "\r 10%|#  |", False),
        ("stderr", "RuntimeWarning", False),
        pytest.param("stdout", "x" * notebooks.LARGEST, False, id="too large"),
    ],
)
def test_debris_is_a_fault(stream, text, clean):
    cell = new_code_cell(outputs=[new_output("stream", name=stream, text=text)])
    assert (not list(notebooks.blemishes(notebooks.for_readers([cell])))) == clean


@pytest.mark.parametrize("source", notebooks.sources(), ids=lambda path: path.stem)
def test_each_committed_notebook_is_current_listed_and_has_no_dead_link(source):
    assert not list(notebooks.faults_of_committed(source))
    assert f"({source.stem}.ipynb)" in (notebooks.FOLDER / "README.md").read_text(encoding="utf-8")
    links = re.findall(r"\]\(([\w./-]+\.(?:ipynb|py|md))\)", source.read_text(encoding="utf-8"))
    assert links and all((notebooks.FOLDER / link).exists() for link in links)
