"""Markers for lesson 7."""

import numpy as np

from tinymatch import layers

from ..marking import Answer, expect_gradients, marker, normal


@marker
def blend(answer: Answer) -> str:
    z_u, z_g, h = normal(*3 * [(2, 3)])
    (_, output), _ = layers.lstm_gates(np.hstack([-z_u, z_u, z_u, z_g]), h)  # 1 − σ(z) = σ(−z)
    hint = "u appears twice in h′. And remember to go back through the sigmoid and the tanh."
    expect_gradients(answer, [z_u, z_g, h], output, hint, banned=["lstm_gates", layers.lstm_gates])
    return "Here too, the old state's gradient is multiplied by a gate and by nothing else."


@marker
def fading_memory(answer: Answer) -> str:
    (x,), f = normal((5, 3)), np.array([0.9, 0.5, 0.2])
    output = np.array([sum(f ** (t - u) * x[u] for u in range(t + 1)) for t in range(5)])
    hint = "Walk from the last step to the first. Each memory also fed the step after it."
    expect_gradients(answer, [x, f], output, hint)
    return "Notice that dx obeys the same recurrence as c, run backwards."
