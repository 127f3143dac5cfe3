"""Name your own images or vectors from a few examples of each class, with no training."""

import inspect
import logging
import operator
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from data_tools import DataError, Preprocessing
from data_tools.preprocessing import name_of
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.models import Model
from tinymatch.prediction import saving, scikit_learn
from tinymatch.prediction.arguments import as_labels, check_not_measurements, in_folder
from tinymatch.prediction.estimate import Estimate, estimate
from tinymatch.prediction.method import MOST_QUERIES, Method
from tinymatch.prediction.mistaken import hint_if_photographs
from tinymatch.prediction.readers import Reader, check_width, is_trained, reader_for
from tinymatch.prediction.strangers import Rejection, check_rejection, rejection
from tinymatch.prediction.support import Match as Match
from tinymatch.prediction.support import Support

_log = logging.getLogger(__name__)


class _Fitted(NamedTuple):
    """All that an answer depends on. A fit replaces it in one step, so threads need no lock."""

    reader: Reader
    support: Support
    examples: list[Any]

    def inputs(self, X: Any, prepared: bool = False) -> Array:
        reader = self.reader
        return self.checked(reader.from_prepared(X) if prepared else reader.read(reader.listed(X)))

    def checked(self, inputs: Array) -> Array:
        if self.support.inputs.ndim == 2:
            check_width(inputs, self.support.inputs.shape[1])
        return inputs


class Classifier:
    """A few-shot classifier in scikit-learn's manner (see docs/classifier.md).

        Classifier().fit(["a.png", "b.png"], ["alpha", "beta"]).predict("unknown.jpg")
        Classifier("photographs").fit("a folder of classes")
        Classifier("vectors").fit(embeddings, labels)
        Classifier(encoder=embed).fit(texts, labels)

    An image is a path, a Pillow image or an array. `fit` only embeds the examples: no weight
    changes. After it, `classes_` holds the sorted labels, and `examples_` and `labels_` what it
    was given. Any number of threads may then ask it at once.
    """

    _estimator_type = "classifier"  # how scikit-learn before 1.6 knows one
    _opened: tuple[tuple[Any, ...], Reader] | None = None
    _fit: _Fitted | None = None

    def __init__(
        self,
        checkpoint: str | Path = "bundled",
        backend: str = "numpy",
        into: Model | None = None,
        *,
        encoder: Callable[[Any], Any] | None = None,
        head: str | None = None,
        temperature: float | None = None,
        reject: bool = False,
        turn_away: float = 0.05,
        threshold: float | None = None,
        cache: bool = True,
    ) -> None:
        """A checkpoint of a model that you put together yourself loads `into` a twin of it."""
        self.checkpoint, self.backend, self.into, self.encoder = checkpoint, backend, into, encoder
        self.head, self.temperature, self.cache = head, temperature, cache
        self.reject, self.turn_away, self.threshold = reject, turn_away, threshold
        # scikit-learn would have all of it wait for `fit`, and the rest does. But programs rely on
        # a checkpoint file being read here: to fill `into`, and to hear that it is missing.
        if is_trained(checkpoint, encoder) and isinstance(into, Model | None):
            self._reader()

    def fit(self, X: Any, y: Any = None) -> Self:
        """Remember the items X, with a label each in y. Without y, X is a folder of classes."""
        return self._learn(X, y, [], None)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Add examples, of known classes or new ones. `classes` may name some that are to come."""
        return self._learn(X, y, [] if classes is None else as_labels(classes), self._fit)

    def predict(self, X: Any) -> Array:
        """The likeliest label of each item. With `reject`, a stranger's is None."""
        fit = self._fitted()
        best, familiarity = fit.support.best(fit.inputs(X))
        labels = fit.support.classes[best]
        if not self.reject:
            return labels
        labels = labels.astype(object)
        labels[familiarity < self._rejection(fit).threshold] = None
        return labels

    def predict_proba(self, X: Any) -> Array:
        """P(class | item): (items, classes), with columns in the order of `classes_`."""
        fit = self._fitted()
        return fit.support.probabilities(fit.inputs(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fraction of the items that get the label in y."""
        items, labels = _labelled(self._fitted().reader, X, y)
        right = self.predict(items).astype(object) == np.array(labels, object)
        return float(np.average(right, weights=sample_weight))

    def matches(self, X: Any, top: int = 3, *, prepared: bool = False) -> list[list[Match]]:
        """Each item's `top` likeliest classes, best first. If `prepared`, X is from `prepare`."""
        fit = self._fitted()
        return list(fit.support.matches(fit.inputs(X, prepared), _checked_top(top)))

    def matches_or_errors(self, X: Any, top: int = 3) -> Iterator[list[Match] | DataError]:
        """`matches`, a batch at a time, with an error for each image that cannot be used."""
        fit = self._fitted()
        stream = fit.reader.each(fit.reader.listed(X))
        while batch := list(islice(stream, MOST_QUERIES)):
            usable = np.array([each for each in batch if not isinstance(each, DataError)])
            found = fit.support.matches(fit.checked(usable), _checked_top(top))
            yield from (each if isinstance(each, DataError) else next(found) for each in batch)

    def attention(self, X: Any, *, prepared: bool = False) -> Array:
        """Each example's share in each answer: (items, examples), in the order of `examples_`."""
        fit = self._fitted()
        return fit.support.attention(fit.inputs(X, prepared))

    def familiarity(self, X: Any) -> Array:
        """The cosine between each item and the nearest class. A stranger's is low."""
        fit = self._fitted()
        return fit.support.best(fit.inputs(X))[1]

    def rejection(self) -> Rejection:
        """The familiarity below which `reject` answers None, and what that costs true members."""
        return self._rejection(self._fitted())

    def estimate(self) -> Estimate:
        """The accuracy to expect, the classes that get confused, and the misfiled examples."""
        return estimate(self._fitted().support)

    def prepare(self, X: Any) -> Array:
        """What the model sees: uint8 (images, size, size, channels). In drawings, ink is 255."""
        reader = self._reader()
        return reader.prepare(reader.listed(X))

    def embed(self, X: Any) -> Array:
        """The encoder's output, (items, d)."""
        reader = self._reader()
        return reader.embed(reader.listed(X))

    @property
    def preprocessing(self) -> Preprocessing:
        if not (preprocessing := self._reader().preprocessing):
            raise AttributeError("A classifier of vectors has no preprocessing.")
        return preprocessing

    @preprocessing.setter
    def preprocessing(self, preprocessing: Preprocessing) -> None:
        self._reader().preprocessing = preprocessing

    def save(self, path: str | Path) -> None:
        """Write one .npz, from which `load` answers the same without the examples' files."""
        saving.save(path, self.get_params(), *self._fitted())

    @classmethod
    def load(cls, path: str | Path, **params: Any) -> Self:
        """What `save` wrote. Give its `encoder` or `into` again, and any parameter to change."""
        saved = saving.load(path)
        if "head" in params and params["head"] != saved.params["head"]:
            params = {"temperature": None} | params  # that was the other head's
        self = cls(**saved.params | params)
        reader = self._reader()
        saved.check_suits(reader)
        reader.tuning = saved.tuning
        support = Support(self._method(reader), saved.inputs, saved.classes, saved.numbers)
        return self._keep(_Fitted(reader, support, saved.examples))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _DEFAULTS}

    def set_params(self, **params: Any) -> Self:
        """Change parameters. The examples are forgotten, unless only rejection changes."""
        if unknown := params.keys() - _DEFAULTS.keys():
            raise TinymatchError(f"Invalid parameter {min(unknown)}: use {', '.join(_DEFAULTS)}.")
        if params and params.keys() <= {"reject", "turn_away", "threshold"}:
            vars(self).update(params)
        else:
            self.__dict__ = vars(type(self)(**self.get_params() | params))
        return self

    def __sklearn_tags__(self) -> Any:
        return scikit_learn.tags()

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __repr__(self) -> str:
        changed = (
            f", {name}={value!r}"
            for name, value in list(self.get_params().items())[3:]
            if repr(value) != repr(_DEFAULTS[name])
        )
        return f"Classifier({str(self.checkpoint)!r}, backend={self.backend!r}{''.join(changed)})"

    def _reader(self) -> Reader:
        wanted = self.checkpoint, self.backend, self.into, self.encoder, self.cache
        if not self._opened or not all(map(operator.is_, wanted, self._opened[0])):
            self._opened = wanted, reader_for(*wanted)
        return self._opened[1]

    def _method(self, reader: Reader) -> Method:
        check_rejection(self.turn_away, self.threshold)
        return Method.chosen(reader.model, reader.tuning, self.head, self.temperature)

    def _learn(self, X: Any, y: Any, classes: list[Any], before: _Fitted | None) -> Self:
        reader = before.reader if before else self._reader()
        method = self._method(reader)
        items, labels = _labelled(reader, X, y)
        if classes and (strays := set(labels) - set(classes)):
            raise TinymatchError(f"y holds {strays.pop()!r}, which is not in classes.")
        if not before and reader.is_bundled:
            hint_if_photographs(items)
        inputs, examples = reader.read(items), list(items)
        if not reader.preprocessing:
            check_not_measurements(labels)
        if before:
            old = before.support
            inputs = np.concatenate([old.inputs, before.checked(inputs)])
            examples = before.examples + examples
            labels = old.classes[old.numbers].tolist() + labels
            classes = old.classes.tolist() + classes
        elif inputs is items:
            inputs = inputs.copy()  # the caller may go on to change theirs

        if len({isinstance(label, str) for label in labels + classes}) > 1:
            raise TinymatchError("The labels mix strings with other things. Use one kind.")
        names, numbers = np.unique(labels + classes, return_inverse=True)
        fit = _Fitted(reader, Support(method, inputs, names, numbers[: len(labels)]), examples)
        _warn_of_twins(fit, known=len(before.examples) if before else 0)
        return self._keep(fit)

    def _keep(self, fit: _Fitted) -> Self:
        self._fit, support = fit, fit.support
        self.classes_, self.labels_ = support.classes, support.classes[support.numbers]
        self.examples_ = fit.examples
        self.head_, self.temperature_ = support.method.head, support.method.temperature
        if not fit.reader.preprocessing and self.encoder is None:
            self.n_features_in_ = support.inputs.shape[1]
        return self

    def _fitted(self) -> _Fitted:
        if (fit := self._fit) is None:
            raise scikit_learn.not_fitted()
        return fit

    def _rejection(self, fit: _Fitted) -> Rejection:
        return rejection(fit.support.left_out, fit.reader.tuning, self.turn_away, self.threshold)


_DEFAULTS = {name: p.default for name, p in inspect.signature(Classifier).parameters.items()}


def _labelled(reader: Reader, X: Any, y: Any) -> tuple[Any, list[Any]]:
    if y is None:
        X, y = in_folder(X)
    items, labels = reader.listed(X), as_labels(y)
    if not len(items) or len(items) != len(labels):
        noun = "image" if reader.preprocessing else "item"
        raise TinymatchError(
            f"There are {len(items):,} {noun}s and {len(labels):,} labels. "
            f"Give at least one {noun}, and one label for each."
        )
    return items, labels


def _checked_top(top: int) -> int:
    if top < 1:
        raise TinymatchError(f"top must be 1 or more, not {top}.")
    return top


def _warn_of_twins(fit: _Fitted, known: int) -> None:
    first: dict[bytes, int] = {}
    for i, digest in enumerate(fit.support.digests):
        twin = first.setdefault(digest, i)
        if i >= known and fit.support.numbers[twin] != fit.support.numbers[i]:
            names = [
                name_of(fit.examples[k], k) if fit.reader.preprocessing else f"Item {k}"
                for k in (twin, i)
            ]
            _log.warning("%s and %s look the same to the model, but are in two classes.", *names)
