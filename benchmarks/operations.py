"""Count the launches and copies in a training step on CuPy, and how well they would fill a GPU.

It runs the real CuPy on the software device of tests/software_gpu, and so needs no GPU.
"""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from benchmarks.report import table
from benchmarks.rows import ROWS, Row
from tests import software_gpu
from tinymatch import Trainer, backend, build_model
from tinymatch.engines import is_fused
from tinymatch.recipes.presets import MODELS

_OMNIGLOT = ROWS["omniglot"].settings
# The fused engine has no kernels for these two, so they show what the tall sums alone are worth.
STEPS = ROWS | {
    "vit": Row("A transformer, 120 images", 1, _OMNIGLOT | {"encoder": "vit"}),
    "maml": Row("MAML, 10 images", 1, _OMNIGLOT | MODELS["maml"] | {"way": 5}),
}
USUAL = "omniglot", "fce", "tadam-resnet12", "vit", "maml"
ENGINES = "reference", "auto"


def count(row: Row, engine: str = "auto", **changes: Any) -> dict[str, float]:
    """The third step's counts, since the first sends a few constants and the second records."""
    device, config = software_gpu.install(), row.config(backend="cupy", engine=engine, **changes)
    if engine == "auto" and not is_fused(engine, backend.load("cupy")):
        raise SystemExit("The fused engine did not run, so there is nothing to count.")
    dataset = row.dataset(config)
    trainer = Trainer(build_model(config, dataset), dataset, config)
    trainer.step()
    trainer.step()
    with device.recording() as record:
        trainer.step()
    events = "launches", "replayed", "to_device", "to_host", "waits"
    counts = {name: record.counts[name] for name in events}
    return counts | {"narrow_share": record.narrow_share}


def cells(counts: dict[str, dict[str, float]]) -> dict[str, str]:
    launches = {f"launches, `{name}`": f"{c['launches']:,}" for name, c in counts.items()}
    launches["replayed"] = f"{counts['auto']['replayed']:,}"
    shares = {f"narrow, `{name}`": f"{c['narrow_share']:.2%}" for name, c in counts.items()}
    return (
        launches | shares | {"waits": str(sum(c["to_host"] + c["waits"] for c in counts.values()))}
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.operations", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=STEPS, default=USUAL, metavar="ROW", help=", ".join(STEPS))
    add("--json", action="store_true", help="print the counts as JSON")
    options = parser.parse_args(arguments)
    counts = {name: {each: count(STEPS[name], each) for each in ENGINES} for name in options.rows}
    rows = {STEPS[name].title: cells(row) for name, row in counts.items()}
    print(json.dumps(counts) if options.json else table("One step", rows))


if __name__ == "__main__":
    main()
