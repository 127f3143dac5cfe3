"""The bundled weights on two hard kinds of page, with five examples a class, and on photographs.

    python -m benchmarks.drawings_hard registers --data mgr-birthdates/data/row_id/validation
    python -m benchmarks.drawings_hard marker --data FOLDER_WITH_OMNIGLOT
    python -m benchmarks.drawings_hard photographs --data FOLDER_WITH_TRASHNETS_CLASSES

The registers are scanned cells of Danish parish books (Cabello Piqueras et al. 2022), of which
those with the numbers 1 to 9 are used. Develop on their train/ folder.
"""

import argparse
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.drawings_forms import inked, strokes
from data_tools import DataError, Preprocessing
from data_tools.episodes import Array
from data_tools.images import Picture, read_image
from data_tools.listing import labelled_pictures
from data_tools.omniglot import DRAWERS
from tinymatch import Classifier
from tinymatch.experiments.photographs import calibration_error

SHOT, WAY, QUERIES = 5, 20, 2
WIDENED = {"clean": 0, "three times as wide": 12, "five times as wide": 24}  # by so many pixels


def prepared(pictures: Iterable[Picture], kind: str) -> Array:
    """A picture that is refused becomes an empty one."""
    pictures = list(pictures)
    seen = np.zeros((len(pictures), 28, 28, 1), np.uint8)
    for i, picture in enumerate(pictures):
        with suppress(DataError):
            seen[i] = Preprocessing(kind)(picture)
    return seen


def answered(classifier: Classifier, queries: Array, truth: Array) -> tuple[Array, Array]:
    """Whether each answer is right, and its probability. A refusal counts as wrong."""
    best = [matches[0] for matches in classifier.matches(queries, top=1, prepared=True)]
    right = np.equal([match.label for match in best], truth) & queries.any(axis=(1, 2, 3))
    return right, np.array([match.probability for match in best])


def mean_and_interval(accuracies: Array) -> str:
    half = 1.96 * np.std(accuracies, ddof=1) / np.sqrt(len(accuracies))
    return f"{100 * np.mean(accuracies):.1f} ± {100 * half:.1f}"


def registers(data: Path, kind: str, tasks: int) -> None:
    listed = zip(*labelled_pictures(data / "labels.csv"), strict=True)
    cells = {file: int(label) for file, label in listed if label in set("123456789")}
    seen, labels = prepared(cells, kind), np.array(list(cells.values()))
    usable, rng, classifier = seen.any(axis=(1, 2, 3)), np.random.default_rng(0), Classifier()
    results = []
    for _ in range(tasks):
        classes = (np.flatnonzero(usable & (labels == label)) for label in range(1, 10))
        support = np.concatenate([rng.choice(each, SHOT, replace=False) for each in classes])
        classifier.fit(seen[support], labels[support], prepared=True)
        results.append(answered(classifier, *(np.delete(a, support, 0) for a in (seen, labels))))
    right, sure = np.array(results).transpose(1, 0, 2)
    print(
        f"{len(seen)} cells, {np.sum(~usable)} refused, {tasks} support sets: "
        f"{mean_and_interval(right.mean(axis=1))}% right, at {sure.mean():.1%} confidence; "
        f"calibration error {calibration_error(sure.ravel(), right.ravel()):.1%}"
    )


def marker(data: Path, kind: str, tasks: int) -> None:
    """Characters of the evaluation alphabets. The examples are clean, and the queries are not."""
    rng, classifier = np.random.default_rng(0), Classifier()
    right = np.empty((len(WIDENED), tasks))
    with zipfile.ZipFile(data / "images_evaluation.zip") as archive:
        names = np.reshape(sorted(n for n in archive.namelist() if ".png" in n), (-1, DRAWERS))
        for task in range(tasks):
            chosen = rng.permuted(rng.permutation(names)[:WAY], axis=1)
            support, queries = (
                [read_image(archive.read(name)) for name in part.flat]
                for part in (chosen[:, :SHOT], chosen[:, -QUERIES:])
            )
            classifier.fit(prepared(support, kind), np.arange(WAY).repeat(SHOT), prepared=True)
            for row, widen in enumerate(WIDENED.values()):
                pages = (inked(strokes(query, widen=widen)) for query in queries)
                truth = np.arange(WAY).repeat(QUERIES)
                right[row, task] = answered(classifier, prepared(pages, kind), truth)[0].mean()
    for pen, row in zip(WIDENED, right, strict=True):
        print(f"{pen}: {row.mean():.1%} right, {mean_and_interval(right[0] - row)} points lost")


def photographs(data: Path, kind: str, tasks: int) -> None:
    """How often a support set of photographs is refused, with a message that names the flag."""
    files, rng = sorted(data.glob("*/*.jpg")), np.random.default_rng(0)
    for size in 1, 2, 6, 12, 30:
        refused = 0
        for _ in range(tasks):
            try:
                Classifier().embed([files[k] for k in rng.choice(len(files), size, replace=False)])
            except DataError as error:
                refused += "--checkpoint photographs" in str(error)
        print(f"sets of {size}: {refused} of {tasks} refused")


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks.drawings_hard", description=__doc__)
    measures = {each.__name__: each for each in (registers, marker, photographs)}
    parser.add_argument("pages", choices=measures)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--preprocessing", default="symbol")
    parser.add_argument("--tasks", type=int, default=20)
    args = parser.parse_args()
    measures[args.pages](args.data, args.preprocessing, args.tasks)


if __name__ == "__main__":
    main()
