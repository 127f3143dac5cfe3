"""Show which pieces of your Matching Network are right, and which comes next."""

import argparse
import sys
from pathlib import Path

from .keeping import FILE
from .reporting import status
from .trial import train_and_test
from .using import Mine
from .work import Work


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m course.spine", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="code or notebooks (my_network.py)")
    add("--train", action="store_true", help="then train as lesson 6 does, and test")
    args = parser.parse_args(argv)

    files = args.files or [path for path in [FILE] if path and path.exists()]
    if not files:
        print("There is no my_network.py in this folder yet. Lesson 2 starts it.\n")
    try:
        work = Work.read(*files)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    status(work)
    if args.train:
        print()
        accuracy, ci95 = train_and_test(Mine(lambda: work))
        print(f"\n{accuracy:.1%} ± {ci95:.1%} on glyphs that it has never seen, 5-way 1-shot.")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    main()
