"""Markers for lesson 11."""

import numpy as np

from tinymatch import check_gradients

from ..marking import Answer, Wrong, expect_gradients, marker, normal


@marker
def cut_window(answer: Answer) -> str:
    sentence = [31, 7, 52, 18, 9, 44]
    for at, window in (3, 2), (1, 3), (0, 2), (5, 2), (2, 4):
        places = [*range(at - window, at), *range(at + 1, at + window + 1)]
        wanted = [sentence[p] if 0 <= p < len(sentence) else 0 for p in places]
        result = answer(list(sentence), at, window)
        if result is None:
            raise Wrong("Your function returned None. Is a `return` missing?")
        if (item := np.asarray(result).tolist()) != wanted:
            hint = "Try padding the sentence first: a negative index counts from the end."
            if sentence[at] in np.ravel(item):
                hint = f"The blanked word, {sentence[at]}, is in your item: that leaks the answer."
            raise Wrong(
                f"For {sentence} with at={at} and window={window}, you gave {item}, and the item "
                f"is {wanted}. {hint}"
            )
    return "Those are the items that load_text makes."


@marker
def mean_of_words(answer: Answer) -> str:
    (table,), ids = normal((7, 3)), np.array([[2, 5, 2, 0], [5, 0, 0, 0], [1, 2, 6, 3]])
    means = np.stack([table[row[row != 0]].mean(axis=0) for row in ids])
    hint = "Each word gets its share of its sentence's dy, and padding gets none."
    if check_gradients(answer, table, np.array([[2, 5, 0, 0], [1, 4, 6, 3]])):
        hint = "It is right when no word repeats. What does `dE[ids] += ...` do when one does?"
    expect_gradients(answer, [table, ids], means, hint)
    return "Repeated words add up, and the padding's row gets no gradient."


@marker
def score_words(answer: Answer) -> str:
    (table,), ids = normal((7, 3)), np.array([[2, 5, 2], [5, 0, 1]])
    hint = "E is used in `h @ E.T`, and again in making h. Each use sends back a gradient."
    expect_gradients(answer, [table, ids], table[ids].sum(axis=1) @ table.T, hint)
    return "Unlike ours, this model must train a word's row before it can ever choose that word."
