"""Our best recipe on FC100, beside TADAM's headline figures."""

from tinymatch.experiments.table import Row, Table, column_names, on_test_classes
from tinymatch.experiments.views import with_mirror
from tinymatch.recipes import preset

TASKS = (5, 1), (5, 5), (5, 10)


def table() -> Table:
    best, measure = preset("fc100", "best"), on_test_classes(TASKS)
    rows = (
        Row(
            "best",
            "Our best recipe",
            best,
            measure,
            departures="It is not TADAM: it has no episodes and no conditioning. A Conv-4 of 48, "
            "96, 192 and 384 filters, with no last ReLU, learns to name the 60 training classes in "
            "each of four quarter turns. It has flips, shifts and Muon, and is scored with cosine "
            "prototypes.",
        ),
        Row(
            "mirror",
            "The same, with the mirror image",
            best,
            lambda model, dataset, config: measure(with_mirror(model), dataset, config),
            departures="Test-time augmentation: each embedding is the mean over two views.",
            shares_run_of="best",
        ),
    )
    return Table(
        "fc100",
        "FC100",
        column_names(TASKS),
        rows,
        "2,000 episodes of test classes, 5 queries a class. One model of ours serves all three "
        "columns, where TADAM trains a ResNet-12 for each.",
        others=(("TADAM", (40.1, 56.1, 61.6)),),
    )
