"""Decode a data set once, and keep the arrays in the user's cache folder."""

import hashlib
import os
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from data_tools.episodes import Array


def cache_folder() -> Path:
    """TINYMATCH_CACHE if it is set, or else the system's usual place for caches."""
    if chosen := os.environ.get("TINYMATCH_CACHE"):
        return Path(chosen).expanduser()
    import pooch

    return Path(pooch.os_cache("tinymatch"))


def cached(
    name: str, key: Iterable[bytes], build: Callable[[], dict[str, Array]]
) -> dict[str, Array]:
    """What `build` returns, from disk if it has been built for this `name` and `key` before."""
    digest = hashlib.sha256()
    for part in key:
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
        _write_atomically(file, arrays)
    except OSError as error:
        warnings.warn(
            f"Could not cache {name} ({error}), so it will be rebuilt each time. "
            "Set TINYMATCH_CACHE to a folder that you can write to.",
            stacklevel=2,
        )
    return arrays


def _write_atomically(file: Path, arrays: dict[str, Array]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        draft = Path(scratch, file.name)
        np.savez(draft, **arrays)  # type: ignore[arg-type]
        draft.replace(file)
