"""Decode a data set once, and keep the arrays in the user's cache folder."""

import hashlib
import os
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from data_tools.episodes import Array
from data_tools.files import expanded, written_whole
from data_tools.fingerprint import code_behind


def cache_folder() -> Path:
    """TINYMATCH_CACHE if it is set, or else the system's usual place for caches."""
    if chosen := os.environ.get("TINYMATCH_CACHE"):
        return expanded(chosen)
    import pooch

    return Path(pooch.os_cache("tinymatch"))


def cached(
    name: str, key: Iterable[bytes], build: Callable[[], dict[str, Array]]
) -> dict[str, Array]:
    """What `build` returns, from disk if the same code has built it for this `name` and `key`.

    `name` and `key` stand for the data that `build` reads. Its code is followed from here.
    """
    digest = hashlib.sha256()
    for part in chain(code_behind(build), key):
        digest.update(len(part).to_bytes(8) + part)
    file = cache_folder() / f"{name}-{digest.hexdigest()[:16]}.npz"
    try:
        with zipfile.ZipFile(file) as archive:
            intact = archive.testzip() is None
        if intact:
            with np.load(file, allow_pickle=False) as stored:
                return dict(stored)
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile):
        pass  # absent or damaged

    arrays = build()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with written_whole(file) as stream:
            np.savez(stream, **arrays)  # type: ignore[arg-type]
    except OSError as error:
        warnings.warn(
            f"Could not cache {name} ({error}), so it will be rebuilt each time. "
            "Set TINYMATCH_CACHE to a folder that you can write to.",
            stacklevel=2,
        )
    return arrays


def stamps(files: Iterable[Path]) -> Iterator[bytes]:
    """A key for files that are too many to read each time: their places, sizes and dates."""
    for file in files:
        stamp = file.stat() if file.exists() else None  # reading will name a broken link
        yield os.fsencode(os.path.realpath(file))
        yield repr(stamp and (stamp.st_size, stamp.st_mtime_ns, stamp.st_ctime_ns)).encode()
