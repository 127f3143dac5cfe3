"""Name each query image's class, from one or more examples of each class."""

import argparse
import glob
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from data_tools import DataError
from data_tools.files import expanded
from data_tools.listing import classes_in, is_note, pictures_in, unwrapped
from tinymatch.command_line import Parser, exit_status
from tinymatch.errors import TinymatchError
from tinymatch.prediction.answers import Answer, as_csv, as_json, as_table
from tinymatch.prediction.classifier import Classifier

BATCH = 250  # queries in memory at once
SHEET_ROWS = 40
SHEET_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(
        "tinymatch predict",
        description=__doc__,
        epilog="A query that cannot be read is named, the others are answered, and the exit "
        "status is 1. The bundled weights are for drawn symbols, not photographs of things.",
    )
    add = parser.add_argument
    add("queries", nargs="+", metavar="QUERY", help="an image, or a folder of them")
    add("--support", required=True, metavar="DIR", help="a subfolder, or an image, for each class")
    add("--checkpoint", default="bundled", metavar="FILE", help="default: the bundled weights")
    add("--backend", choices=("numpy", "cupy"), default="numpy")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print the answers as JSON")
    form("--csv", action="store_true", help="print the answers as CSV")
    add(
        "--sheet",
        metavar="FILE",
        help=f"draw the first {SHEET_ROWS} queries beside their best matches, with what the model "
        "saw of each (PNG, JPEG, PDF or SVG)",
    )
    return parser


def query_files(arguments: list[str]) -> list[Path]:
    paths: list[Path] = []
    for argument in arguments:
        given = expanded(argument)
        # Windows' shells leave *.png for the program to expand.
        pattern = str(given).replace("[", "[[]")  # as in them, a bracket is only a bracket
        matched = [] if given.exists() else sorted(glob.glob(pattern))  # noqa: PTH207
        paths += map(Path, matched or [str(given)])

    files: list[Path] = []
    unused = []
    for path in paths:  # folder/* names the notes and the clutter too
        found = pictures_in(path) if path.is_dir() else [] if is_note(path) else [path]
        files += found
        if not found:
            unused.append(f"{path} {'holds no images' if path.is_dir() else 'is not an image'}")
    if not files:
        raise TinymatchError(f"{unused[0]}. Give images, or folders of them.")
    for reason in unused:
        print(f"{reason}, and was passed over.", file=sys.stderr)
    return files


def check_sheet(sheet: Path, support: Path, queries: list[Path]) -> None:
    if sheet.suffix.lower() not in SHEET_SUFFIXES:
        raise TinymatchError(f"--sheet must end in one of {', '.join(SHEET_SUFFIXES)}: {sheet}")
    if not sheet.parent.is_dir():
        raise TinymatchError(f"There is no folder {sheet.parent} for the sheet. Make it first.")
    if sheet.resolve().is_relative_to(support.resolve()):
        raise TinymatchError(f"{sheet} would become an example. Save it outside {support}.")
    if sheet.exists() and any(file.exists() and file.samefile(sheet) for file in queries):
        raise TinymatchError(f"{sheet} is one of the queries. Save the sheet somewhere else.")


def answer(
    classifier: Classifier, examples: list[Path], files: list[Path], top: int
) -> Iterator[Answer]:
    """An answer for every file, in order. One that cannot be read has an error in its place."""
    with tqdm(total=len(files), unit="image", leave=False, delay=2, disable=None) as bar:
        for start in range(0, len(files), BATCH):
            batch, seen, errors = files[start : start + BATCH], [], {}
            for file in batch:
                try:
                    seen.append(classifier.preprocessing(file))
                except DataError as error:
                    errors[file] = str(error)
                bar.update()
            matches = iter(classifier.matches(np.array(seen), top, prepared=True))
            for file in batch:
                if file in errors:
                    yield Answer(file, error=errors[file])
                else:
                    best = next(matches)
                    yield Answer(file, best, [examples[m.closest] for m in best])


def run(args: argparse.Namespace) -> int:
    support = unwrapped(args.support)
    classes = classes_in(support)
    if len(classes) < 2:
        raise TinymatchError(
            f"{support} has only one class, {next(iter(classes))}. Give a folder with a "
            "subfolder, or an image, for each of two or more classes."
        )
    files = query_files(args.queries)
    sheet = expanded(args.sheet) if args.sheet else None
    if sheet:
        check_sheet(sheet, support, files)

    examples = [file for members in classes.values() for file in members]
    labels = [name for name, members in classes.items() for _ in members]
    classifier = Classifier(args.checkpoint, args.backend).fit(examples, labels)
    answers = list(answer(classifier, examples, files, top=3 if sheet else 1))
    print((as_json if args.json else as_csv if args.csv else as_table)(answers), flush=True)

    failed = [answer for answer in answers if answer.error]
    for failure in failed:
        print(f"error: {failure.file}: {failure.error}", file=sys.stderr)
    if sheet:
        from tinymatch.prediction.sheet import save_sheet  # Matplotlib is slow to import

        save_sheet(sheet, answers[:SHEET_ROWS], classifier.preprocessing)
        cut = f", with the first {SHEET_ROWS} queries" if len(answers) > SHEET_ROWS else ""
        print(f"Saved {sheet}{cut}", file=sys.stderr)
    return 1 if failed else 0


def main(argv: list[str] | None = None) -> int:
    args = make_parser().parse_intermixed_args(argv)
    return exit_status(lambda: run(args))


if __name__ == "__main__":
    sys.exit(main())
