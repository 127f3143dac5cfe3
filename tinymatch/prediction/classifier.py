"""Name your own images from a few examples of each class, with no training."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from data_tools.images import Picture
from data_tools.listing import classes_in, unwrapped
from data_tools.preprocessing import name_of
from tinymatch import backend as backends
from tinymatch.backend import Array, to_host
from tinymatch.checkpoints.format import Checkpoint, preprocessing_of
from tinymatch.engines import cores_for, on_engine
from tinymatch.errors import TinymatchError
from tinymatch.layers import softmax
from tinymatch.models import Model
from tinymatch.models.inputs import PIXELS_A_BATCH

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Match:
    """How well a query fits one class."""

    label: Any
    probability: float
    closest: int  # the class's most similar example, as a position in `examples_`


class Classifier:
    """A few-shot classifier in scikit-learn's manner, by default for drawn symbols.

        classifier = Classifier().fit(["a.png", "b.png"], ["alpha", "beta"])
        classifier.predict(["unknown.jpg"])

    An image is a path, a Pillow image or an array, and is preprocessed as the checkpoint's
    training images were. `fit` only embeds the examples: no weight changes. After it,
    `classes_` holds the sorted labels, and `examples_` and `labels_` what it was given.
    """

    def __init__(
        self,
        checkpoint: str | Path = "bundled",
        backend: str = "numpy",
        into: Model | None = None,
    ) -> None:
        """A checkpoint of a model that you put together yourself loads `into` a twin of it."""
        self.checkpoint, self.backend, self.into = checkpoint, backend, into
        xp, saved = backends.load(backend), Checkpoint.load(checkpoint)
        self.preprocessing = preprocessing_of(saved)
        self._model = on_engine(saved.model(into).to(xp))

    def fit(self, X: Picture | Iterable[Picture], y: Any = None) -> Self:
        """Remember the images X, with a label each in y. Without y, X is a folder of classes."""
        examples, labels = _labelled(X, y)
        self._remember(examples, labels, self.prepare(examples))
        return self

    def partial_fit(self, X: Picture | Iterable[Picture], y: Any = None) -> Self:
        """Add examples, of known classes or of new ones."""
        if not hasattr(self, "classes_"):
            return self.fit(X, y)
        examples, labels = _labelled(X, y)
        seen = np.concatenate([self._seen, self.prepare(examples)])
        self._remember(self.examples_ + examples, self.labels_.tolist() + labels, seen)
        return self

    def predict(self, X: Picture | Iterable[Picture]) -> Array:
        """The likeliest label of each image."""
        best = [self._ranked(p)[0] for p in self.predict_proba(X)]
        return self.classes_[np.array(best, dtype=int)]

    def predict_proba(self, X: Picture | Iterable[Picture]) -> Array:
        """P(class | image): (images, classes), with columns in the order of `classes_`."""
        self._check_fitted()
        batches = [probabilities for probabilities, _ in self._compare(self.prepare(X))]
        return np.concatenate([np.empty((0, len(self.classes_))), *batches])

    def score(self, X: Picture | Iterable[Picture], y: Any) -> float:
        """The fraction of the images that get the label in y."""
        images, labels = _labelled(X, y)
        return float(np.mean(self.predict(images).astype(object) == np.array(labels, object)))

    def matches(
        self, X: Picture | Iterable[Picture], top: int = 3, *, prepared: bool = False
    ) -> list[list[Match]]:
        """Each image's `top` likeliest classes, best first. If `prepared`, X is from `prepare`."""
        self._check_fitted()
        if top < 1:
            raise TinymatchError(f"top must be 1 or more, not {top}.")
        labels = self.classes_.tolist()
        numbers = np.searchsorted(self.classes_, self.labels_)[self._order]

        def match(c: int, probabilities: Array, likeness: Array) -> Match:
            closest = self._order[np.where(numbers == c, likeness, -np.inf).argmax()]
            return Match(labels[c], float(probabilities[c]), int(closest))

        return [
            [match(c, probabilities, likeness) for c in self._ranked(probabilities)[:top]]
            for batch in self._compare(X if prepared else self.prepare(X))
            for probabilities, likeness in zip(*batch, strict=True)
        ]

    def prepare(self, X: Picture | Iterable[Picture]) -> Array:
        """What the model sees: uint8 (images, size, size, channels). In drawings, ink is 255."""
        return self.preprocessing.each(_listed(X))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"checkpoint": self.checkpoint, "backend": self.backend, "into": self.into}

    def set_params(self, **params: Any) -> Self:
        """Change the checkpoint or the backend, and forget the examples."""
        self.__dict__ = vars(type(self)(**self.get_params() | params))
        return self

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, to learn that its cross-validation should stratify."""
        from sklearn.utils import ClassifierTags, Tags, TargetTags  # type: ignore

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def __repr__(self) -> str:
        return f"Classifier({str(self.checkpoint)!r}, backend={self.backend!r})"

    def _remember(self, examples: list[Picture], labels: list[Any], seen: Array) -> None:
        if len({isinstance(label, str) for label in labels}) > 1:
            raise TinymatchError("The labels mix strings with other things. Use one kind.")
        classes, numbers = np.unique(labels, return_inverse=True)
        digests = [hashlib.sha256(image.tobytes()).digest() for image in seen]
        _warn_of_twins(examples, labels, digests)

        # FCE reads the support set in order. Let the pixels decide it, and the order of the
        # classes too, so that no answer depends on what anything is called.
        members: list[list[bytes]] = [[] for _ in classes]
        for number, digest in zip(numbers, digests, strict=True):
            members[number].append(digest)
        rank = np.argsort(sorted(range(len(classes)), key=lambda c: sorted(members[c])))
        order = np.array(sorted(range(len(seen)), key=lambda i: (digests[i], rank[numbers[i]])))

        with cores_for(self._model):
            self._task = self._model.adapt(seen[order], rank[numbers[order]])
        self.classes_, self.examples_, self.labels_ = classes, examples, classes[numbers]
        self._seen, self._order, self._rank = seen, order, rank

    def _compare(self, seen: Array) -> Iterator[tuple[Array, Array]]:
        """For each batch, P (queries, classes), and the likeness to each example in `_order`."""
        step = max(1, PIXELS_A_BATCH // self.preprocessing.size**2)
        for start in range(0, len(seen), step):
            with cores_for(self._model):
                logits, likeness, _ = self._task.examine(seen[start : start + step])
            probabilities, _ = softmax(to_host(logits)[0].astype(np.float64))
            yield probabilities[:, self._rank], to_host(likeness)[0]

    def _ranked(self, probabilities: Array) -> Array:
        """Classes from the likeliest down. The pixels settle a tie."""
        return np.lexsort((self._rank, -probabilities))

    def _check_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise TinymatchError("This classifier has no examples yet. Call fit first.")


def _listed(images: Picture | Iterable[Picture]) -> list[Picture]:
    """Several images, or one alone, as a list."""
    if isinstance(images, np.ndarray) and images.dtype.kind in "buif":
        alone = images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)
        return [images] if alone else list(images)
    if isinstance(images, str | os.PathLike | Image.Image) or not isinstance(images, Iterable):
        return [images]
    return list(images)


def _labelled(X: Picture | Iterable[Picture], y: Any) -> tuple[list[Picture], list[Any]]:
    if y is None:
        if not isinstance(X, str | os.PathLike):
            raise TinymatchError("Give a label for each image as y, or a folder of classes as X.")
        classes = classes_in(unwrapped(Path(X)))
        labels = [name for name, files in classes.items() for _ in files]
        return [file for files in classes.values() for file in files], labels
    images = _listed(X)
    labels = [y] if isinstance(y, str) or not isinstance(y, Iterable) else list(y)
    if not images or len(images) != len(labels):
        raise TinymatchError(
            f"There are {len(images):,} images and {len(labels):,} labels. "
            "Give at least one image, and one label for each."
        )
    for label in labels:
        if not np.isscalar(label) or label != label:  # NaN is how tables spell "missing"
            raise TinymatchError(f"A label is a string or a number, not {label!r}.")
    return images, labels


def _warn_of_twins(examples: list[Picture], labels: list[Any], digests: list[bytes]) -> None:
    first: dict[bytes, int] = {}
    for i, digest in enumerate(digests):
        if labels[twin := first.setdefault(digest, i)] != labels[i]:
            names = name_of(examples[twin], twin), name_of(examples[i], i)
            _log.warning("%s and %s look the same to the model, but are in two classes.", *names)
