"""What callers give as X and y, as images, vectors and labels. Nothing is guessed.

Some messages hold the very words that scikit-learn's checks look for.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from data_tools.images import Picture
from data_tools.listing import classes_in, unwrapped
from tinymatch.backend import Array, to_host
from tinymatch.errors import TinymatchError
from tinymatch.prediction.mistaken import is_table
from tinymatch.prediction.scikit_learn import warn_of_column

_ONE_THING = (str, bytes, os.PathLike, Image.Image, Mapping)


def as_items(X: Any) -> list[Any] | Array:
    """Several things, or one alone, as a list. An array of numbers stays an array."""
    if hasattr(X, "toarray"):  # SciPy's sparse matrices
        return X.toarray()
    if isinstance(X, _ONE_THING):
        return [X]
    if not hasattr(X, "__array__"):
        return list(X) if isinstance(X, Iterable) else [X]
    array = np.atleast_1d(to_host(X))  # also a data frame or a tensor
    if array.dtype.kind in "buifc":
        return array
    return list(array[:, 0].tolist() if array.shape[1:] == (1,) else array.tolist())


def as_images(X: Any) -> list[Picture]:
    images = as_items(X)
    if isinstance(images, list):
        return images
    if images.ndim == 2 and is_table(images):
        raise TinymatchError(
            f"This classifier reads images, and an array of shape {images.shape} looks like "
            f"{len(images):,} vectors. Reshape flattened images to (images, height, width), or "
            'give embeddings to Classifier("vectors"). If it is one grey image, put it in a list.'
        )
    alone = images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)
    return [images] if alone and images.shape != (0,) else list(images)


def as_vectors(X: Any, cure: str) -> Array:
    """Finite numbers (n, d). `cure` is what to tell someone who gave images or text."""
    rows = as_items(X)
    if isinstance(rows, list) and rows and isinstance(rows[0], _ONE_THING):
        raise TinymatchError(f"Vectors (n, d) were due, not a {type(rows[0]).__name__}. {cure}")
    try:
        array = np.asarray(rows)
        array = array if array.dtype.kind in "buifc" else array.astype(float)
    except ValueError as error:
        raise TinymatchError(f"Vectors are rows of numbers, all of one length: {error}") from None
    if array.shape == (0,):
        return np.empty((0, 0))
    if array.ndim > 2:
        raise TinymatchError(f"Vectors (n, d) were due, not an array of {array.shape}. {cure}")
    if array.ndim < 2:
        raise TinymatchError(
            f"Vectors (n, d) were due, not an array of {array.shape}. "
            "Reshape your data: one vector x is x[None]."
        )
    if array.dtype.kind == "c":
        raise TinymatchError("Complex data not supported. Give the two parts side by side.")
    if not array.shape[1]:
        raise TinymatchError(
            f"There are 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    if not (finite := np.isfinite(array).all(axis=1)).all():
        raise TinymatchError(f"Vector {finite.argmin()} holds NaN or inf. Mend or remove it.")
    return array


def in_folder(X: Any) -> tuple[list[Path], list[str]]:
    """The files in a folder of classes, and the label of each."""
    if not isinstance(X, str | os.PathLike):
        raise TinymatchError(
            "Give a label for each image or vector as y, or a folder of classes as X: this "
            "requires y to be passed, but the target y is None."
        )
    classes = classes_in(unwrapped(Path(X)))
    labels = [name for name, files in classes.items() for _ in files]
    return [file for files in classes.values() for file in files], labels


def as_labels(y: Any) -> list[Any]:
    if hasattr(y, "__array__"):
        y = to_host(y)
        if y.shape[1:] == (1,):
            warn_of_column()
            y = y[:, 0]
        y = list(np.atleast_1d(y))
    labels = [y] if isinstance(y, str) or not isinstance(y, Iterable) else list(y)
    for label in labels:
        if not np.isscalar(label) or label != label:  # NaN is how tables spell "missing"
            raise TinymatchError(f"A label is a string or a number, not {label!r}.")
    return labels


def check_not_measurements(labels: list[Any]) -> None:
    """With vectors, fractions in y are a sign that regression was meant."""
    for label in labels:
        if isinstance(label, float | np.floating) and not float(label).is_integer():
            raise TinymatchError(
                f"Unknown label type: continuous. y has values such as {label}, and a classifier "
                "needs classes. Give whole numbers or strings."
            )
