"""What a reader is told about an answer. The build tries each lesson's own answers as well."""

import functools
import importlib
import pkgutil

import numpy as np
import pytest

from lessons.course import markers
from lessons.course.markers import batch_norm, convolution, gradients
from lessons.course.marking import RIGHT, UNDONE, WRONG
from lessons.course.shortcuts import Wrong, without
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
    def answer(x):
        return x / (
            1 + np.exp(-x)
        ), lambda dy: dy * (1 + (1 + x) * np.exp(-x)) / (1 + np.exp(-x)) ** 2

    assert verdict(gradients.swish, answer).startswith(RIGHT)


@pytest.mark.parametrize("h", [1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-20j])
def test_finite_differences_are_refused(h, verdict):
    def f(x):
        return x / (1 + np.exp(-x))

    def central(x):
        return f(x), lambda dy: dy * (f(x + h) - f(x - h)) / (2 * h)

    def imaginary(x):
        return f(x), lambda dy: dy * f(x + 1e-20j).imag / 1e-20

    assert "measured" in verdict(gradients.swish, imaginary if h == 1e-20j else central)


@pytest.mark.parametrize("banned", [layers.swish, layers, "backward"])
def test_what_is_banned_is_refused_under_any_wrapping(banned):
    _, backward = layers.swish(np.ones(3))
    with pytest.raises(Wrong, match="library's `swish's backward`"), without(banned):
        functools.partial(backward)(np.ones(3))
    with without(layers.tanh, layers.Conv, "forward"):
        backward(np.ones(3))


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
        (layers.swish, "the library's own"),
        (
            lambda x: layers.tanh(x),
            "Mend that before the backward pass.",
        ),  # consistent, but not swish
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
    assert "equal shares" in verdict(convolution.fair_pool, lambda x: layers.max_pool(x))


@pytest.mark.parametrize(("always", "feedback"), [(True, "You accused"), (False, "You missed")])
def test_a_leak_detector_cannot_pass_by_guessing(always, feedback, verdict):
    assert feedback in verdict(batch_norm.leaks, lambda predict, batch: always)
