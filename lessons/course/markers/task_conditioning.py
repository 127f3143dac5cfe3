"""Markers for lesson 10."""

import numpy as np

from tinymatch import check_gradients, layers, models

from ..marking import Answer, Wrong, close, expect, expect_gradients, marker, normal
from ..shortcuts import refuse_measured_backward


@marker
def task_embedding(answer: Answer) -> str:
    (support,), labels = normal((7, 4)), layers.one_hot(np.array([0, 2, 1, 0, 2, 0, 0]), 3)
    result = answer(support.copy(), labels.copy())
    if isinstance(result, tuple) and result and close(result[0], support.mean(axis=0)):
        raise Wrong(
            "That is the mean of the items, in which a large class has more say than a small one. "
            "Average within each class first."
        )
    task, _ = models.task_embedding(support[None], labels[None])
    hint = "An item is one of its class's members, and its prototype is one of `way`."
    expect_gradients(answer, [support, labels], task[0], hint, banned=[models.task_embedding])
    return "That is the library's task_embedding."


@marker
def fold(answer: Answer) -> str:
    inputs = norm_gamma, norm_beta, gamma, beta = normal((3,), (3,), (2, 3), (2, 3))
    result = answer(*(x.copy() for x in inputs))
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], tuple)):
        raise Wrong("Return `(gain, shift), backward`.")
    gain, shift = result[0]
    hint = "Multiply out γ (norm_γ x̂ + norm_β) + β, and see what multiplies x̂ and what is left."
    expect(gain, gamma * norm_gamma, "The gain", hint)
    expect(shift, gamma * norm_beta + beta, "The shift", hint)
    if not (report := check_gradients(answer, *inputs)):
        raise Wrong(
            f"{report}\nHint: which input is used in both outputs? Which were copied to each task?"
        )
    refuse_measured_backward(answer, *inputs)
    return "This is why FiLM after batch norm is also called conditional batch norm."
