"""Count the array operations and copies in a training step on CuPy. It needs no GPU.

On a GPU each operation is a kernel launch or a few, and on small episodes launches are expected
to cost more than the arithmetic. The counter is the tests' stand-in for CuPy.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.report import table
from benchmarks.rows import ROWS, Row
from tinymatch import Trainer, backend, build_model

STANDIN = Path(__file__).parents[1] / "tests/standin"
COLUMNS = {
    "operations": "operations",
    "to_device": "copies to the device",
    "to_host": "copies back",
}


def count(row: Row, width: int = 2) -> dict[str, int]:
    """One step's counts. They do not depend on the width, so a thin model will do."""
    config = row.config(backend="cupy", width=width)
    dataset = row.dataset(config)
    trainer = Trainer(build_model(config, dataset), dataset, config)
    counts = backend.load("cupy").counts
    counts.clear()
    trainer.step()
    return {name: counts[name] for name in COLUMNS}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.operations", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the counts as JSON")
    options = parser.parse_args(arguments)
    sys.path.insert(0, str(STANDIN))  # ahead of the real CuPy
    counts = {name: count(row) for name, row in ROWS.items()}
    cells = {
        ROWS[name].title: {COLUMNS[kind]: f"{number:,}" for kind, number in row.items()}
        for name, row in counts.items()
    }
    print(json.dumps(counts) if options.json else table("A training step", cells))


if __name__ == "__main__":
    main()
