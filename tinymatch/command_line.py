"""What the commands share: a user's mistake is a short message and an exit status."""

import sys
from collections.abc import Callable

from data_tools import DataError
from tinymatch.errors import TinymatchError


def exit_status(command: Callable[[], int | None]) -> int:
    try:
        return command() or 0
    except (TinymatchError, DataError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except MemoryError:
        print("error: Out of memory. Use fewer or smaller images at a time.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
