"""A fitted classifier as one .npz of plain arrays and a JSON header (see docs/classifier.md).

A trained model's checkpoint goes into the same file, under its usual names. So the file is that
checkpoint too, and needs no other.
"""

import json
import os
import tempfile
import zipfile
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from data_tools.files import expanded, written_whole
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.prediction import photographs
from tinymatch.prediction.readers import Photographs, Reader, Trained, Vectors
from tinymatch.prediction.support import Support
from tinymatch.prediction.tuned import Tuning

FORMAT, FORMAT_VERSION = "tinymatch classifier", 1
SETTINGS = ("head", "temperature", "reject", "turn_away", "threshold")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


@dataclass(frozen=True)
class Saved:
    kind: str  # "trained", "photographs", "vectors" or "function"
    params: dict[str, Any]
    identity: str | None  # of the photograph encoder's weights
    tuning: Tuning
    examples: list[Path | None]
    inputs: Array
    classes: Array
    numbers: Array

    def check_suits(self, reader: Reader) -> None:
        kind = _kind(reader)
        if (self.kind, kind) == ("function", "vectors"):
            raise TinymatchError(
                "This classifier had an encoder function, which no file can hold. "
                "Give it again: Classifier.load(path, encoder=function)."
            )
        elsewhere = isinstance(reader, Trained) and reader.checkpoint != self.params["checkpoint"]
        if elsewhere or (kind != self.kind and (self.kind, kind) != ("vectors", "function")):
            raise TinymatchError("The saved examples are for another checkpoint. Leave it out.")
        if isinstance(reader, Photographs) and reader.identity != self.identity:
            raise TinymatchError(
                f"The saved examples were embedded by other weights than {reader.checkpoint}. "
                "Give those as the checkpoint, or fit again."
            )


def save(
    path: str | Path, params: dict[str, Any], reader: Reader, support: Support, examples: list[Any]
) -> None:
    if support.classes.dtype.hasobject:
        raise TinymatchError("Only labels that are strings or plain numbers can be saved.")
    kept = {name: np.asarray(params[name]).item() for name in SETTINGS}
    identity, arrays = None, {}
    if isinstance(reader, Photographs):
        published = reader.checkpoint == photographs.NAME
        kept["checkpoint"] = (
            photographs.NAME if published else str(expanded(reader.checkpoint).resolve())
        )
        identity = reader.identity
    if isinstance(reader, Trained):
        with tempfile.TemporaryDirectory() as scratch:
            replace(reader.saved, weights=reader.model.arrays()).save(
                file := Path(scratch, "m.npz")
            )
            with np.load(file) as checkpoint:
                arrays = dict(checkpoint)
    paths = str | os.PathLike if reader.preprocessing else os.PathLike  # a string may be a text
    header = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "kind": _kind(reader),
        "params": kept,
        "identity": identity,
        "tuning": asdict(reader.tuning),
        "examples": [os.fspath(each) if isinstance(each, paths) else None for each in examples],
    }
    arrays |= {
        "classifier/header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "classifier/inputs": support.inputs,
        "classifier/classes": support.classes,
        "classifier/numbers": support.numbers.astype(np.int32),
    }
    with written_whole(path) as stream:
        np.savez_compressed(stream, **arrays)


def load(path: str | Path) -> Saved:
    path = expanded(path)
    header, arrays = _read(path)
    try:
        params = {name: header["params"][name] for name in SETTINGS}
        homes = {"trained": path, "photographs": header["params"].get("checkpoint")}
        saved = Saved(
            header["kind"],
            params | {"checkpoint": homes.get(header["kind"], "vectors")},
            header["identity"],
            Tuning(**header["tuning"] | {"thresholds": tuple(header["tuning"]["thresholds"])}),
            [name and Path(name) for name in header["examples"]],
            arrays["inputs"],
            arrays["classes"],
            arrays["numbers"].astype(np.intp),
        )
        if not len(saved.classes[saved.numbers]) == len(saved.inputs) == len(saved.examples) > 0:
            raise IndexError("its examples and labels differ in number")
    except (LookupError, TypeError) as error:
        raise TinymatchError(f"{path} is damaged ({error}). Copy it again.") from None
    return saved


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    if not path.is_file():
        raise TinymatchError(f"There is no saved classifier at {path}.")
    header, arrays = None, {}
    with path.open("rb") as file:
        if file.read(2) == b"PK":  # every .npz is a zip
            file.seek(0)
            try:
                with np.load(file, allow_pickle=False) as archive:
                    names = [name for name in archive if name.startswith("classifier/")]
                    arrays = {name.removeprefix("classifier/"): archive[name] for name in names}
                header = json.loads(bytes(arrays.get("header", b"null")))
            except _DAMAGE as error:
                raise TinymatchError(
                    f"{path} is damaged or cut short ({error}). Copy it again."
                ) from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise TinymatchError(
            f"{path} is not a saved classifier. Give a file that save or --save wrote. "
            "What training wrote is a checkpoint, and needs examples too."
        )
    if header.get("version") != FORMAT_VERSION:
        raise TinymatchError(
            f"{path} has format version {header.get('version')}, and this tinymatch reads "
            f"version {FORMAT_VERSION}. Upgrade tinymatch."
        )
    return header, arrays


def _kind(reader: Reader) -> str:
    if isinstance(reader, Vectors):
        return "vectors" if reader.encoder is None else "function"
    return "trained" if isinstance(reader, Trained) else "photographs"
