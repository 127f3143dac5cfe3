"""The pieces of lessons 2 to 5: the layers, and the encoder that they make."""

from typing import Any

import numpy as np

from ...marking import Answer, Wrong, close, expect, normal
from .. import ours
from .comparing import expect_layer, expect_named, expect_names, forward, upstream


def relu(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.relu,
        lambda size: normal((2, 3, 2 * size)),
        "np.maximum compares element by element, and np.max does not.",
        "The gradient passes unchanged where x was positive, and not at all elsewhere.",
    )
    near, dy = np.array([-1e-9, 1e-9]), np.array([2.0, 3.0])
    expect(answer(near)[1](dy), [0, 3], "Very near zero, dx", "The slope is either 0 or 1.")
    return f"That is the bend in every block of your encoder.{slower}"


def linear(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.linear,
        lambda size: normal((5, 4 * size), (4 * size, 3 * size), (3 * size,)),
        "y = x W + b, and @ is the matrix product.",
        "Each gradient has the shape of its array. What was copied to every row is summed.",
    )
    return f"Your convolution and your LSTM will both be built on this.{slower}"


def softmax(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.softmax,
        lambda size: normal((4, 5 * size)),
        "Each row should add up to 1: sum along axis 1, with keepdims=True.",
        "Take from da its average along the row, weighted by a. Then multiply by a.",
    )
    z = np.array([[1000.0, 999, 0], [-1000, -1001, -1002]])
    hint = "Subtract from each row its own largest score, so that nothing overflows."
    expect(answer(z.copy())[0], ours.softmax(z)[0], "For scores near ±1000, the output", hint)
    return f"It survives huge scores, too.{slower}"


def attention_loss(answer: Answer) -> str:
    def inputs(size: int) -> list[Any]:
        return [*normal((4, 7 * size)), np.array([[0], [2], [1], [0]]) == np.arange(7 * size) % 3]

    slower = expect_layer(
        answer,
        ours.attention_loss,
        inputs,
        "A class may have several items, whose attention adds up. Take the mean over the queries.",
        "t is a softmax over the true class's items alone. Divide by the number of queries, and "
        "multiply by dloss.",
        ["The loss"],
    )
    scores, correct = np.array([[1000.0, -1000, -1001]]), np.array([[False, True, True]])
    (loss, backward), wanted = answer(scores.copy(), correct), ours.attention_loss(scores, correct)
    hint = "The true class's probability has rounded to 0. Work from the scores, with −∞ for the "
    hint += "items that are left out."
    expect(loss, wanted[0], "When the model is sure and wrong, the loss", hint)
    expect(backward(1.0), wanted[1](1.0), "When the model is sure and wrong, dscores", hint)
    return f"That is the number which training will make small.{slower}"


def normalise(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.normalise,
        lambda size: normal((4, 3 * size)),
        "Divide each row by its own length: sum along axis 1, with keepdims=True.",
        "Take from du its part along u, row by row. Then divide by the length.",
    )
    hint = "Put 1e-12 under the root, so that nothing is divided by zero."
    expect(answer(np.zeros((1, 3)))[0], np.zeros((1, 3)), "For a row of zeros, the output", hint)
    return f"Your gradient turns a vector, and never stretches it.{slower}"


def cosine(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.cosine,
        lambda size: normal((4, 3 * size), (5, 3 * size)),
        "Normalise both, and then take U Vᵀ.",
        "Find dU and dV, and send each through the backward pass of its own `normalise`.",
    )
    return f"You have chained your first layers.{slower}"


def im2col(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.im2col,
        lambda size: normal((2, 3 * size, 4 * size, 2)),
        "Along a row of X, u changes slowest, then v, and the channel fastest.",
        "A pixel is in up to nine patches, so add (+=) each shift's gradient. Then cut off the "
        "padding.",
    )
    return f"The hard part of a convolution is done.{slower}"


def conv(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.conv,
        lambda size: normal((2, 4 * size, 5 * size, 2), (3, 3, 2, 6)),
        "Reshape W to (9C, O), with no transpose, and the product back to (n, height, width, O).",
        "Undo the steps in reverse: flatten dy, go back through the product, and then im2col.",
    )
    return f"Most of your network's arithmetic will happen here.{slower}"


def max_pool(answer: Answer) -> str:
    slower = expect_layer(
        answer,
        ours.max_pool,
        lambda size: normal((2, 4 * size + 1, 6 * size + 1, 3)),
        "Take the largest of the four corners, for each window and channel.",
        "Each dy goes to its window's winner. A dropped row or column gets zeros.",
    )
    for window in [5.0, 5, 5, 5], [-2.0, -1, -3, -1], [0.0, 0, 0, 0]:
        dx = answer(np.reshape(window, (1, 2, 2, 1)))[1](np.full((1, 1, 1, 1), 12.0)).ravel()
        if not close(dx[np.equal(window, max(window))].sum(), 12) or not close(abs(dx).sum(), 12):
            raise Wrong(
                f"For the window {window} and dy = 12, your dx is {dx.tolist()}. Even in a tie, "
                "the winners should get 12 in all. `argmax` picks just one."
            )
    return f"It is right in a tie as well. Read on to see why that matters.{slower}"


def _running(channels: int) -> Any:
    mean, log_variance = np.random.default_rng(2).standard_normal((2, channels))
    return np.stack([mean, np.exp(log_variance)])


def _expect_modes(answer: Answer, right: Answer, inputs: Any, hints: dict[bool, list[str]]) -> str:
    """For a layer whose last two arguments are `running` and `training`."""

    def in_mode(layer: Answer, training: bool) -> Answer:
        if len(inputs(1)) == 3:  # the checker calls each input by its argument's name
            return lambda x, gamma, beta: layer(x, gamma, beta, running(gamma), training)
        return lambda x, W, gamma, beta: layer(x, W, gamma, beta, running(gamma), training)

    def running(gamma: Any) -> Any:
        return _running(len(gamma)).astype(gamma.dtype)

    slower = ""
    for training in True, False:
        pair = in_mode(answer, training), in_mode(right, training)
        try:
            slower = expect_layer(*pair, inputs, *hints[training][:2]) or slower
            got, wanted = running(inputs(1)[-1]), running(inputs(1)[-1])
            answer(*inputs(1), got, training), right(*inputs(1), wanted, training)
            for row, name in enumerate(["mean", "variance"]):
                expect(got[row], wanted[row], f"Afterwards, the running {name}", hints[training][2])
        except Wrong as fault:
            raise Wrong(f"With training={training}: {fault}") from None
    return slower


def batch_norm(answer: Answer) -> str:
    hints = {
        True: [
            "Use the batch's own mean and variance, down each column, with 1e-5 under the root.",
            "The boxed formula has three terms. Return dx, dgamma, dbeta.",
            "Change `running` in place, with +=. The variance has the factor m / (m − 1).",
        ],
        False: [
            "Use running[0] as the mean, and running[1] as the variance. Add ε to that, as before.",
            "The statistics are constants here, so only the first term of dx is left.",
            "Evaluation must leave it as it is.",
        ],
    }
    slower = _expect_modes(
        answer, ours.batch_norm, lambda size: normal((7 * size, 4), (4,), (4,)), hints
    )
    return f"Both modes work, and the hardest backward pass is behind you.{slower}"


def block(answer: Answer) -> str:
    hints = [
        "The order is conv, batch_norm, relu, max_pool. Batch norm wants a row for each pixel, and "
        "the mode that you were given.",
        "Call the four backward passes in reverse, and return dx, dW, dgamma, dbeta.",
        "Call batch_norm once, with `running` itself and the mode that you were given.",
    ]
    slower = _expect_modes(
        answer,
        ours.block,
        lambda size: normal((2, 4 * size, 5 * size, 2), (3, 3, 2, 3), (3,), (3,)),
        {True: hints, False: hints},
    )
    return f"Four of these make the encoder.{slower}"


def new_network(answer: Answer) -> str:
    for width in 24, 40:
        net, wanted = (make(np.random.default_rng(0), width) for make in (answer, ours.new_network))
        expect_names(net, wanted, "net")
        for name, value in net.items():
            what = f'With width={width}, net["{name}"]'
            if not (isinstance(value, np.ndarray) and value.dtype == np.float32):
                raise Wrong(f"{what} should be a float32 array: np.array(value, np.float32).")
            if name.startswith("W"):
                expect(0 * value, 0 * wanted[name], what)
                if not (0.024 < value.std() < 0.036 and abs(value.mean()) < 0.01):
                    raise Wrong(
                        f"{what} has mean {value.mean():.2g} and standard deviation "
                        f"{value.std():.2g}. They should be about 0 and 0.03."
                    )
            else:
                expect(value, wanted[name], what, "See the table above the cell.")
            if any(np.shares_memory(value, net[other]) for other in net if other != name):
                raise Wrong(f"{what} shares its numbers with another entry. Make each one afresh.")
    same, other = (answer(np.random.default_rng(seed), 40)["W1"] for seed in (0, 1))
    if not close(same, net["W1"]) or close(other, same):
        raise Wrong("Draw the filters from the `rng` that you are given.")
    return "It knows nothing yet."


def untidy_network() -> ours.Net:
    """Small, in float64, and with no zeros or ones behind which a slip could hide."""
    rng = np.random.default_rng(3)
    net = ours.new_network(rng, 5)
    return {name: np.array(x + 0.4 * rng.random(x.shape) - 0.2) for name, x in net.items()}


def embed(answer: Answer) -> str:
    (images,) = normal((4, 28, 28, 1))
    for training in True, False:
        net, ours_net = untidy_network(), untidy_network()
        embedded, backward = forward(lambda x: answer(net, x, training), images)  # noqa: B023
        wanted, ours_backward = ours.embed(ours_net, images, training)
        mode = f"With training={training},"
        hint = "Run blocks 0 to 3, each with its own arrays and the mode that you were given."
        expect(embedded, wanted, f"{mode} the output", hint)
        expect_named(
            net, ours_net, f"{mode} afterwards net", {"": "Only `block` should change it."}
        )
        hint = "Go back from block 3 to block 0, each with the backward pass that it returned."
        (dy,) = upstream(wanted)
        expect_named(backward(dy.copy()), ours_backward(dy), f"{mode} grads", {"": hint})
    expect(answer(net, images[:1], False)[0], wanted[:1], "For a single image, the output")
    return "You have written Conv-4."
