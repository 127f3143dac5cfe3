"""Run the lessons in lessons/src and write them as notebooks, or check the committed ones."""

import argparse
import shutil
import sys
import time
from pathlib import Path

import matplotlib.font_manager  # noqa: F401  (a first import reports on fonts: not in a lesson)
from nbclient.exceptions import CellExecutionError

from lessons import notebooks, running


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m lessons.build", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="lessons by number or name (default: all)")
    add("--check", action="store_true", help="run, compare with the notebooks, and write nothing")
    add("--out", type=Path, metavar="DIR", help="write a self-contained copy to this folder")
    add("--no-solutions", action="store_true", help="leave the solutions out (needs --out)")
    add("--dataset", choices=["glyphs", "omniglot"], help="override DATASET in image lessons")
    add("--data", type=Path, metavar="PATH", help="override DATA_PATH")
    add("--backend", choices=["numpy", "cupy"], help="override BACKEND")
    args = parser.parse_args(argv)

    given = {"DATASET": args.dataset, "DATA_PATH": args.data and args.data.resolve()}
    given["BACKEND"] = args.backend
    args.settings = {name: str(value) for name, value in given.items() if value}
    if args.check and (args.out or args.no_solutions):
        parser.error("--check writes nothing, so --out and --no-solutions have no use with it.")
    if args.out and args.out.resolve().is_relative_to(notebooks.FOLDER.resolve()):
        parser.error("--out must be outside the lessons folder.")
    if (args.no_solutions or args.settings) and not (args.out or args.check):
        parser.error("That would overwrite the course's own notebooks. Add --out DIR.")

    known = notebooks.sources()
    args.sources = [] if args.names else known
    for name in args.names:
        stem = Path(name).stem.zfill(2)
        found = [path for path in known if stem in (path.stem, path.stem[:2], path.stem[3:])]
        if not found:
            parser.error(f"No lesson {name!r}. There are: {', '.join(p.stem for p in known)}.")
        args.sources += found
    return args


def build(source: Path, args: argparse.Namespace) -> list[str]:
    """Run one lesson and, unless checking, write it. Returns its faults, if any."""
    try:
        cells = running.execute(running.with_settings(notebooks.read_source(source), args.settings))
    except CellExecutionError as error:
        return [str(error)]
    notebook = notebooks.for_readers(cells, solutions=not args.no_solutions)
    faults = list(running.marking_faults(cells))
    if not args.settings:  # other data may show a progress bar while it loads, or its path
        faults += notebooks.blemishes(notebook)
    if args.check:
        faults += notebooks.faults_of_committed(source)
    elif not faults:
        target = (args.out or notebooks.FOLDER) / f"{source.stem}.ipynb"
        target.write_text(notebooks.as_text(notebook), encoding="utf-8", newline="\n")
    return faults


def copy_companions(out: Path) -> None:
    """What the notebooks import or link to, so that they work from another folder."""
    no_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(
        notebooks.FOLDER / "course", out / "course", ignore=no_caches, dirs_exist_ok=True
    )
    for name in "README.md", "matching_net.py":
        shutil.copy(notebooks.FOLDER / name, out)


def main(argv: list[str] | None = None) -> int:
    args = parse(argv)
    if args.out:
        copy_companions(args.out)
    strays = notebooks.without_source() if args.check else []
    for path in strays:
        print(f"{path.name} has no source in lessons/src. Remove it.", file=sys.stderr)
    failed = bool(strays)
    for source in args.sources:
        started = time.perf_counter()
        faults = build(source, args)
        seconds = time.perf_counter() - started
        print(f"{source.stem:<32}{seconds:5.0f} s  {'FAILED' if faults else 'ok'}", flush=True)
        for fault in faults:
            print(f"  {fault}", file=sys.stderr)
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
