"""Mark the spine for a whole class. This RUNS THE STUDENTS' CODE, with your permissions."""

import argparse
import csv
import io
import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from data_tools import listing
from data_tools.files import expanded, written_whole
from tinymatch.command_line import Parser, exit_status
from tinymatch.errors import TinymatchError
from tinymatch.prediction.answers import spreadsheet_cell

from .spine import PIECES, Work, mark

CODE = (".py", ".ipynb")
# A student may hand in their whole copy of the course, and these parts of it hold the answers.
OURS = {"course", "src", "library", "tinymatch", "data_tools", "matching_net.py"}
CLUTTER = listing.CLUTTER | {"site-packages", "thumbs.db", "desktop.ini"}
STARTING_SECONDS = 120  # for Python to start and read the files, which no piece is charged for
LONGEST_HINT = 300


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def files_of(student: Path) -> list[Path]:
    """Their code. Of two definitions the later counts, so my_network.py comes last."""
    files = [student]
    if student.is_dir():
        inside = (path.relative_to(student) for path in student.rglob("*") if path.is_file())
        files = [
            student / f for f in inside if not any(is_clutter(p) or p in OURS for p in f.parts)
        ]
    code = (file.resolve() for file in files if file.suffix.lower() in CODE)
    return sorted(code, key=lambda file: (file.name == "my_network.py", file))


def _mark_in_turn(files: list[Path], pieces: list[str], scratch: str, line: Any) -> None:
    """In the student's own process: send the files' faults, and then each piece's verdict."""
    os.chdir(scratch)
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    readable, faults = [], []
    for file in files:
        try:
            Work.read(file)
            readable.append(file)
        except (OSError, ValueError) as error:
            faults.append(str(error))
    work = Work.read(*readable)
    line.send_bytes(json.dumps(["read", " ".join(faults)]).encode())
    with threadpool_limits(1):
        for name in pieces:
            verdict = mark(work, name)
            line.send_bytes(json.dumps([verdict.state, verdict.message]).encode())


def _verdicts(files: list[Path], pieces: list[str], seconds: float) -> Iterator[list[str]]:
    """What one process sends. If it dies or hangs, that is the last verdict."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, closing(ours):
        process = context.Process(target=_mark_in_turn, args=(files, pieces, scratch, theirs))
        process.start()
        theirs.close()
        try:
            for limit in [STARTING_SECONDS] + [seconds] * len(pieces):
                if not ours.poll(limit):
                    yield ["timed out", f"It was stopped after {limit:g} seconds."]
                    return
                yield json.loads(ours.recv_bytes())
        except (EOFError, OSError):
            yield ["crashed", "It brought Python down."]
        finally:
            process.kill()
            process.join()


def mark_student(student: Path, seconds: float) -> dict[str, Any]:
    """Their row. The name keeps its ending, or gains a /, so that 007 is not read as a number."""
    files, marks, hints = files_of(student), dict[str, str](), []
    fault = "" if files else "There is no .py or .ipynb file. Unpack it, if it is an archive."
    while files and (left := list(PIECES)[len(marks) :]):
        (state, fault), *verdicts = _verdicts(files, left, seconds)
        if state != "read":
            fault = f"The files could not be read. {fault}"
            break
        for name, (state, hint) in zip(left, verdicts, strict=False):
            marks[name] = state
            if state not in ("right", "undone"):
                hints.append(f"{name}: {' '.join(hint.split())[:LONGEST_HINT]}")
    return {
        "student": student.name + "/" * student.is_dir(),
        "right": list(marks.values()).count("right"),
        **{name: marks.get(name, "undone") for name in PIECES},
        "notes": " | ".join(filter(None, [fault, *hints])),
    }


def run(args: argparse.Namespace) -> None:
    folder, out = expanded(args.folder), expanded(args.out)
    if not folder.is_dir():
        raise TinymatchError(f"{folder} is not a folder. Give one with a file for each student.")
    if out.suffix.lower() != ".csv" or not out.parent.is_dir():
        raise TinymatchError(f"--out must be a .csv file in a folder that exists, not {out}.")
    if out.exists():
        raise TinymatchError(f"{out} exists, and may hold your own notes. Give --out another name.")
    if not (0 < args.seconds <= 3600 and args.jobs >= 1):
        raise TinymatchError("--seconds is above 0 and at most 3600, and --jobs is 1 or more.")
    students = [path for path in sorted(folder.iterdir()) if not is_clutter(path.name)]
    students = [path for path in students if path.is_dir() or path.suffix.lower() != ".csv"]
    if not students:
        raise TinymatchError(f"{folder} is empty. Put a file or a folder there for each student.")

    print(f"Running the code of {len(students)} students, with your permissions.", file=sys.stderr)
    with ThreadPoolExecutor(args.jobs) as pool:
        marked = pool.map(partial(mark_student, seconds=args.seconds), students)
        rows = list(tqdm(marked, "Marking", len(students), leave=False, disable=None))
    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(map(spreadsheet_cell, row.values()) for row in rows)])
    with written_whole(out) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # by which Excel knows it for UTF-8
    done = sum(row["right"] == len(PIECES) for row in rows)
    print(f"Saved {out}. {done} of {len(rows)} have all {len(PIECES)} pieces right.")


def main(argv: list[str] | None = None) -> int:
    parser = Parser("python -m course.grade", description=__doc__)
    add = parser.add_argument
    add("folder", help="a .py file, a notebook or a subfolder for each student")
    add("--out", default="marks.csv", metavar="FILE", help="default: marks.csv")
    add("--seconds", type=float, default=30, help="the time limit for a piece (default: 30)")
    add("--jobs", type=int, default=2, help="students at a time (default: 2)")
    args = parser.parse_args(argv)
    return exit_status(lambda: run(args))


if __name__ == "__main__":
    sys.exit(main())
