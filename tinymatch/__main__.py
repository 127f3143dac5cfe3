"""`tinymatch NAME ...` is `python -m tinymatch.NAME ...`."""

import importlib
import sys

from tinymatch.command_line import Parser
from tinymatch.version import __version__

COMMANDS = ("train", "evaluate", "compare", "predict", "gradcheck", "reproduce")


def main(argv: list[str] | None = None) -> int:
    parser = Parser("tinymatch", description="Few-shot learning from scratch.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS, help="each has a --help of its own")
    argv = sys.argv[1:] if argv is None else argv
    command = parser.parse_args(argv[:1]).command
    status: int = importlib.import_module(f"tinymatch.{command}").main(argv[1:])
    return status


if __name__ == "__main__":
    sys.exit(main())
