"""The pieces of lessons 7 and 8: the LSTM, and full context embeddings."""

from typing import Any

from ...marking import Answer, expect, normal
from .. import ours
from .comparing import expect_layer, expect_named, forward, unpack, upstream


def _gentle(*shapes: tuple[int, ...]) -> list[Any]:
    """Inputs that leave the gates neither shut nor open, where every slope would be zero."""
    return [0.4 * x for x in normal(*shapes)]


def lstm_gates(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.lstm_gates,
        lambda size: normal((3, 8 * size), (3, 2 * size)),
        "The order in z is i, f, o, g. The first three are sigmoids, and g is a tanh.",
        "The new memory was used twice: add dc_new to what comes through h. Then go back through "
        "each gate's activation.",
        ["h_new", "c_new"],
    )
    return f"The memory's gradient meets the forget gate, and nothing else.{slower}"


def lstm(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.lstm,
        lambda size: _gentle((2, 5, 3 * size), (7 * size, 16 * size), (16 * size,)),
        "Start h and c at zero, join [x, h] in that order, and give out every step's h.",
        "Two gradients are sent back in time, dh and dc. Add dy to dh at every step, and add up "
        "dW and db over the steps.",
    )
    return f"That is backpropagation through time.{slower}"


def bilstm(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.bilstm,
        lambda size: _gentle((2, 4, 3 * size), *2 * [(6 * size, 12 * size), (12 * size,)]),
        "Reverse axis 1 going into the leftward LSTM, and again coming out. Then add x itself.",
        "Reverse dy going into the leftward backward pass, and its dx coming out. x was used three "
        "times.",
    )
    return f"Every item now hears from every other.{slower}"


def read(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.read,
        lambda size: _gentle((3, 4 * size), (5, 4 * size)),
        "The scores are plain dot products, H Gᵀ, and the attention averages the rows of G.",
        "G was matched against, and also read out, so its gradient has two terms.",
    )
    return f"This attention averages embeddings, where lesson 3's averaged labels.{slower}"


def att_lstm(answer: Answer) -> str:
    def inputs(size: int) -> list[Any]:
        d = 3 * size
        return [*_gentle((2, d), (5, d), (3 * d, 4 * d), (4 * d,)), 3]

    slower = expect_layer(
        answer,
        ours.att_lstm,
        inputs,
        "Start from h = f and c = 0. Join [f, r, h] in that order, and add f to each output.",
        "Count the terms. h has two. f has two a step, and one more as h₀. G, W and b have one a "
        "step, and the memory passes its gradient back.",
    )
    once = [*inputs(1)[:-1], 1]
    expect(answer(*once)[0], ours.att_lstm(*once)[0], "With K=1, the output", "Make K reads.")
    return f"No backward pass in a Matching Network has more routes than that.{slower}"


def full_context(answer: Answer) -> str:
    query, support, *weights = _gentle((2, 3), (5, 3), *2 * [(6, 12), (12,)], (9, 12), (12,))
    names = ["W_right", "b_right", "W_left", "b_left", "W_read", "b_read"]
    net = dict(zip(names, weights, strict=True))
    outputs, backward = forward(lambda *both: answer(net, *both), query, support)
    (f, G), (wanted, ours_backward) = (
        unpack(outputs, "f", "G"),
        ours.full_context(net, query, support),
    )
    expect(G, wanted[1], "G", "It is the bi-LSTM's output, for a batch of one sequence.")
    expect(f, wanted[0], "f", "The queries read G, and not the bare support, with K = 3.")
    got = unpack(backward(*upstream(wanted)), "dquery", "dsupport", "grads")
    dquery, dsupport, grads = ours_backward(*upstream(wanted))
    expect(got[0], dquery, "dquery", "It comes from att_lstm's backward pass.")
    hint = "G was an output, and was also read. Add its two gradients before the bi-LSTM."
    expect(got[1], dsupport, "dsupport", hint)
    expect_named(got[2], grads, "grads", {"": "Each has the name of its array in net."})
    return "That was the last piece. You have written all of the paper's model."
