"""What a reader is told about an answer. The build tries each lesson's own answers as well."""

import importlib
import pkgutil

import numpy as np
import pytest

from lessons.course import markers
from lessons.course.markers import batch_norm, convolution, gradients
from lessons.course.marking import RIGHT, UNDONE, WRONG
from tinymatch import layers

MARKERS = {
    f"{found.name}.{name}": mark
    for found in pkgutil.iter_modules(markers.__path__)
    for name, mark in vars(importlib.import_module(f"{markers.__name__}.{found.name}")).items()
    if hasattr(mark, "__wrapped__") and mark.__module__.startswith(markers.__name__)
}


@pytest.fixture
def verdict(capsys):
    def of(mark, answer):
        mark(answer)
        return " ".join(capsys.readouterr().out.split())

    return of


def undone(*arguments, **options):
    raise NotImplementedError


def test_the_markers_are_found():
    assert {"gradients.swish", "lstm.blend"} <= MARKERS.keys()


@pytest.mark.parametrize("name", MARKERS)
def test_no_marker_passes_an_empty_answer(name, verdict):
    assert verdict(MARKERS[name], undone) == UNDONE
    for answer in lambda *_: None, lambda *_: 0.0, lambda *_: 1 / 0, lambda first, *_: first:
        assert verdict(MARKERS[name], answer).startswith(WRONG)


def test_a_right_answer_passes_however_it_is_written(verdict):
    assert verdict(gradients.swish, layers.swish).startswith(RIGHT)


def scaled_backward(factor):
    def answer(x):
        y, backward = layers.swish(x)
        return y, lambda dy: factor * backward(dy)

    return answer


@pytest.mark.parametrize(
    ("answer", "feedback"),
    [
        (scaled_backward(-1), "The sign is wrong."),
        (scaled_backward(2), "2 times the truth"),
        (scaled_backward(0), "all zeros"),
        (scaled_backward(np.nan), "NaN"),
        (layers.tanh, "Mend that before the backward pass."),  # consistent, but not swish
        (lambda x: layers.swish(x)[0], "Return a pair"),
        (lambda x: (layers.swish(x)[0].T, None), "has shape (4, 3), and should have (3, 4)"),
        (lambda x: (layers.swish(x)[0], lambda dy: None), "must return one gradient"),
    ],
)
def test_feedback_names_the_slip(answer, feedback, verdict):
    said = verdict(gradients.swish, answer)
    assert said.startswith(WRONG) and feedback in said


def test_a_crash_is_shown_with_the_readers_own_line(verdict):
    def answer(x):
        return x @ x

    said = verdict(gradients.swish, answer)
    assert "ValueError" in said and said.endswith("return x @ x")


def test_ties_are_marked_although_a_gradient_check_passes(verdict):
    assert "equal shares" in verdict(convolution.fair_pool, layers.max_pool)


@pytest.mark.parametrize(("always", "feedback"), [(True, "You accused"), (False, "You missed")])
def test_a_leak_detector_cannot_pass_by_guessing(always, feedback, verdict):
    assert feedback in verdict(batch_norm.leaks, lambda predict, batch: always)
