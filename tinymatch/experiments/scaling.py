"""TADAM's central finding: it is the scale α, more than the metric, that matters."""

from collections.abc import Iterator

from tinymatch.experiments.table import Row, Table, column_names, on_test_classes
from tinymatch.recipes import preset

TASKS = ((5, 5),)
FIXED = {"cosine": (1, 3, 10, 30, 100), "euclidean": (0.03, 0.1, 0.3, 1, 3, 10)}
PUBLISHED = {"cosine-1": (40.9,), "cosine-learned": (51.0,)}


def table() -> Table:
    return Table(
        "scaling",
        "FC100: accuracy against the scale α",
        column_names(TASKS),
        tuple(_rows()),
        "Conv-4 prototypes, 2,000 test episodes. Each point is a short run of the default preset "
        "(10-way 5-shot, flips, Muon), not the paper's recipe. Distance is not squared.",
        others=(("Euclidean, as the paper ran it", (51.1,)),),
    )


def _rows() -> Iterator[Row]:
    for metric, scales in FIXED.items():
        learned = preset("fc100", metric=metric, steps=600, eval_every=0)
        configs = {f"{a:g}": learned.replace(scale=a, learn_scale=False) for a in scales}
        for scale, config in (configs | {"learned": learned}).items():
            key, alpha = f"{metric}-{scale}", "learned α" if config is learned else f"α = {scale}"
            name = f"{metric.capitalize()}, {alpha}"
            yield Row(key, name, config, on_test_classes(TASKS), PUBLISHED.get(key, ()))
