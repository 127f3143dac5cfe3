"""Where the fast engine's time goes: each part's share of a step on one core."""

import argparse
import linecache
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any
from unittest import mock

import data_tools
import tinymatch
from benchmarks.report import table
from benchmarks.rows import ROWS
from benchmarks.worker import OurTrainer

Line = tuple[str, int]  # a file, and a line's number in it

OURS = tuple(str(Path(package.__path__[0])) for package in (tinymatch, data_tools))
PARTS = {  # a file belongs to the first that matches it
    "Winograd": ["fast/winograd.py", "fast/conv.py"],
    "im2col": ["fast/first_block.py", "fast/patches.py"],
    "pool, ReLU": ["fast/pool.py"],
    "norm, swish": ["fast/affine.py", "fast/block.py", "fast/conv4.py", "fast/res*.py"],
    "head": ["fast/lstm.py", "layers/*", "models/*"],
    "optimiser": ["training/optimisers.py", "training/fast_adam.py"],
    "data": ["data_tools/*"],
    "other": ["*"],
}


def seconds_by_line(work: Callable[[], Any], seconds: float) -> dict[Line, float]:
    """cProfile sees no ufunc, so time lines. A library's time goes to our line that called it."""
    spent: dict[Line, float] = defaultdict(float)
    line, since = (__file__, 0), time.perf_counter()

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal line, since
        if not frame.f_code.co_filename.startswith(OURS):
            return None
        spent[line] += time.perf_counter() - since
        running = frame.f_back if event == "return" and frame.f_back else frame
        line, since = (running.f_code.co_filename, running.f_lineno or 0), time.perf_counter()
        return trace

    with mock.patch("tinymatch.fast.threads.cores", lambda: 1):
        work()  # warm up
        before, since = sys.gettrace(), time.perf_counter()
        end = since + seconds
        sys.settrace(trace)
        try:
            while not spent or time.perf_counter() < end:
                work()
        finally:
            sys.settrace(before)
    return spent


def shares(spent: dict[Line, float]) -> dict[str, float]:
    parts, total = dict.fromkeys(PARTS, 0.0), sum(spent.values())
    for (file, _), seconds in spent.items():
        part = next(
            name for name, patterns in PARTS.items() if any(map(Path(file).match, patterns))
        )
        parts[part] += seconds / total
    return parts


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.shares", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, metavar="ROW", help=f"some of: {', '.join(ROWS)}")
    add("--lines", type=int, default=0, metavar="N", help="also list the N slowest lines")
    options = parser.parse_args(arguments)

    tables: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for row in map(ROWS.__getitem__, options.rows or ROWS):
        config = row.config(engine="fast")
        dataset = row.dataset(config)
        trainer = OurTrainer(tinymatch.build_model(config, dataset), dataset, config)
        for task, work in ("Training step", trainer.step), ("Inference", trainer.infer):
            spent = seconds_by_line(work, seconds=0.5)
            tables[task][row.title] = {name: f"{s:.0%}" for name, s in shares(spent).items()}
            for file, number in sorted(spent, key=lambda line: -spent[line])[: options.lines]:
                code = linecache.getline(file, number).strip().replace("|", r"\|")
                tables[f"{task}: {row.title}"][f"{Path(file).name}:{number}"] = {
                    "share": f"{spent[file, number] / sum(spent.values()):.0%}",
                    "code": f"`{code}`",
                }
    print("\n\n".join(table(title, cells) for title, cells in tables.items()))


if __name__ == "__main__":
    main()
