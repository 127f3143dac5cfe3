"""A user's paths, and the one way in which we write a file: whole, or not at all."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# Seconds between tries at a rename. On Windows, a virus scanner holds a new file for a moment.
PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0)
DRAFTS = ".tinymatch-*.partial"  # what a process that was killed while writing leaves behind

_CAUSES = {
    errno.ENOSPC: "The disk is full. Free some space, or write to another disk.",
    errno.EDQUOT: "Your share of the disk is full. Free some space, or write to another disk.",
    errno.ENOENT: "Its folder does not exist.",
    errno.EISDIR: "It is a folder. Give the name of a file.",
    errno.EACCES: "Permission was denied, or another program has it open.",
}


def expanded(path: str | os.PathLike[str]) -> Path:
    """`path` with ~ as the home folder. Unlike `Path.expanduser`, it lets ~draft.png be a name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def written_whole(path: str | Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once it is complete and on the disk.

    If anything fails, `path` is as it was, and an OSError's message names it and the cause.
    """
    path = expanded(path)
    target = Path(os.path.realpath(path))  # write through a link, not over it
    draft = target.parent / DRAFTS.replace("*", secrets.token_hex(8))
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):  # there may be no old file, or no modes on this file system
            shutil.copymode(target, draft)
        _rename(draft, target)
    except OSError as error:
        if not error.errno or error.filename not in (None, str(draft), str(path)):
            raise  # the caller's own trouble, with some other file
        cause = _CAUSES.get(error.errno, f"{error.strerror}.")
        explained = type(error)(f"Could not write {path}. {cause}")
        explained.errno = error.errno
        raise explained from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _rename(draft: Path, target: Path) -> None:
    for pause in PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    draft.replace(target)
