"""Run a lesson from a fresh kernel, and try each marker on a right and a wrong answer."""

# mypy: allow-untyped-calls

import copy
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

from lessons.course.marking import RIGHT, UNDONE, WRONG
from lessons.notebooks import FOLDER, Cell, role

EXPECTED = {"exercise": UNDONE, "solution": RIGHT, "mistake": WRONG}
CELL_SECONDS = 600  # to stop a hang; a whole lesson should take under 90


def with_settings(cells: list[Cell], settings: Mapping[str, str]) -> list[Cell]:
    """The cells, with `NAME = ...` lines of the settings cell given other values."""
    cells = copy.deepcopy(cells)
    for cell in cells:
        if role(cell) == "settings":
            lines = [(line, line.partition(" = ")[0]) for line in cell.source.splitlines()]
            cell.source = "\n".join(
                f"{name} = {settings[name]!r}" if name in settings else line for line, name in lines
            )
    return cells


def execute(cells: list[Cell]) -> list[Cell]:
    """The cells with their outputs. An answer's output is what its exercise's marker said."""
    trials, marker_call = copy.deepcopy(cells), ""
    for cell in trials:
        if role(cell) == "exercise":
            marker_call = cell.source.splitlines()[-1]
        elif role(cell) in EXPECTED:
            # In a copy of the namespace, so that the lesson goes on with its exercises undone.
            answer = f"{cell.source}\n{marker_call}"
            cell.source = f"exec({answer!r}, dict(globals()))"
    with tempfile.TemporaryDirectory() as private:
        # A socket in a private folder, where the system has them, keeps the kernel off the network.
        socket = {"transport": "ipc", "ip": str(Path(private, "k"))} if os.name == "posix" else {}
        NotebookClient(
            nbformat.v4.new_notebook(cells=trials),
            config=Config(KernelManager=socket),
            timeout=CELL_SECONDS,
            kernel_name="python3",
            coalesce_streams=True,
            record_timing=False,
            resources={"metadata": {"path": str(FOLDER)}},
        ).execute()
    for trial, cell in zip(trials, cells, strict=True):
        trial.source = cell.source
    return trials


def marking_faults(cells: list[Cell]) -> Iterator[str]:
    """Each exercise must be marked undone, its solution right, and each mistake wrong."""
    exercises: list[list[Cell]] = []
    for cell in cells:
        if role(cell) == "exercise":
            exercises.append([cell])
        elif role(cell) in EXPECTED and exercises:
            exercises[-1].append(cell)
        elif role(cell) not in ("", "settings"):
            yield f"a cell's tag, {role(cell)!r}, is unknown or comes before any exercise"
    if len(exercises) < 2:
        yield "it has fewer than two exercises"
    for number, group in enumerate(exercises, start=1):
        if {role(cell) for cell in group} != set(EXPECTED):
            yield f"exercise {number} needs a solution and a mistake"
        for cell in group:
            said = "".join(output.get("text", "") for output in cell.outputs)
            if not said.startswith(EXPECTED[role(cell)]):
                yield f"exercise {number}: of the {role(cell)}, the marker said {said!r}"
