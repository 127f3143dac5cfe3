"""Make a run's model the bundled weights: python -m benchmarks.drawings_ship runs/bundled"""

import sys
from dataclasses import replace

from tinymatch.checkpoints.format import BUNDLED, Checkpoint


def ship(run: str) -> None:
    """Only the header changes: it loses the path of the data, which is one machine's."""
    checkpoint = Checkpoint.load(run)
    replace(checkpoint, config=checkpoint.config.replace(path="")).save(BUNDLED)
    print(f"Saved {BUNDLED}: step {checkpoint.progress['step']}, {BUNDLED.stat().st_size:,} bytes")


if __name__ == "__main__":
    ship(*sys.argv[1:])
