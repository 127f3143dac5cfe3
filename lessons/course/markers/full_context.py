"""Markers for lesson 8."""

from tinymatch import layers

from ..marking import Answer, expect_gradients, marker, normal
from ..spine import ours


@marker
def look_up(answer: Answer) -> str:
    h, keys, values = normal((3, 4), (5, 4), (5, 2))
    output = layers.softmax(h @ keys.T / 2)[0] @ values
    hint = "Follow `read`, and ask which use of G each term belongs to. The √d has a slope too."
    expect_gradients(answer, [h, keys, values], output, hint, banned=[layers.dot, layers.read])
    return "You have written the backward pass at the heart of a Transformer."


@marker
def self_attention(answer: Answer) -> str:
    (support,) = normal((5, 3))
    output = support + layers.read(support[None], support[None])[0][0]
    hint = "Count the places where G appears in G + read(G, G). Each sends back a gradient."
    expect_gradients(lambda G: answer(G, ours.read), [support], output, hint)
    return "Every item now sees every other, and none of them comes first."
