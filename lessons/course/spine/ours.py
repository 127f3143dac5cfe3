"""Our pieces, which stand in for yours until yours are right, and against which yours are marked.

The layers are the library's, in the form that the lessons ask for. What only joins other pieces
together is written out, so that it runs on your pieces where you have them. Reading on would
spoil those.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from data_tools import Split
from tinymatch import layers, training
from tinymatch.backend import Array

Net: TypeAlias = dict[str, Array]
Pass: TypeAlias = tuple[Any, layers.Backward]


def _with_weights(
    layer: layers.Layer, weights: Sequence[Array], *inputs: Array, **options: Any
) -> Pass:
    """Run a layer that owns its parameters as a function that is handed them."""
    parameters = layer.parameters().values()
    for parameter, value in zip(parameters, weights, strict=True):
        parameter.value = value
    y, layer_backward = layer(*inputs, **options)

    def backward(dy: Array) -> tuple[Array, ...]:
        for parameter in parameters:
            parameter.grad = np.zeros_like(parameter.value)
        dinputs = layer_backward(dy)
        return *(dinputs if len(inputs) > 1 else [dinputs]), *(p.grad for p in parameters)

    return y, backward


_UNUSED = np.random.default_rng(0)  # draws the weights that _with_weights replaces


def relu(x: Array) -> Pass:
    return layers.relu(x)


def linear(x: Array, W: Array, b: Array) -> Pass:
    return _with_weights(layers.Linear(1, 1, _UNUSED), [W, b], x)


def softmax(z: Array) -> Pass:
    return layers.softmax(z)


def attention_loss(scores: Array, correct: Array) -> Pass:
    return layers.attention_loss(scores, correct)


def normalise(x: Array) -> Pass:
    return layers.normalise(x)


def cosine(query: Array, support: Array) -> Pass:
    return layers.cosine(query, support)


def im2col(x: Array) -> Pass:
    return layers.conv.im2col(x, 3)


def conv(x: Array, W: Array) -> Pass:
    return _with_weights(layers.Conv(1, 1, _UNUSED), [W], x)


def max_pool(x: Array) -> Pass:
    return layers.max_pool(x)


def batch_norm(x: Array, gamma: Array, beta: Array, running: Array, training: bool) -> Pass:
    norm = layers.BatchNorm(1)
    norm.running_mean.value, norm.running_variance.value = running  # views, which it updates
    return _with_weights(norm, [gamma, beta], x, training=training)


def block(x: Array, W: Array, gamma: Array, beta: Array, running: Array, training: bool) -> Pass:
    z, conv_backward = conv(x, W)
    h, norm_backward = batch_norm(z.reshape(-1, z.shape[3]), gamma, beta, running, training)
    h, relu_backward = relu(h.reshape(z.shape))
    y, pool_backward = max_pool(h)

    def backward(dy: Array) -> tuple[Array, ...]:
        dz, *dnorm = norm_backward(relu_backward(pool_backward(dy)).reshape(-1, z.shape[3]))
        return *conv_backward(dz.reshape(z.shape)), *dnorm

    return y, backward


def new_network(rng: np.random.Generator, width: int) -> Net:
    net = {"log_alpha": np.log(20)}
    for k in range(4):
        net[f"W{k}"] = 0.03 * rng.standard_normal((3, 3, width if k else 1, width))
        net[f"gamma{k}"], net[f"beta{k}"] = np.ones(width), np.zeros(width)
        net[f"running{k}"] = [np.zeros(width), np.ones(width)]
    return {name: np.array(value, np.float32) for name, value in net.items()}


def embed(net: Net, images: Array, training: bool) -> Pass:
    x, steps = images, []
    for k in range(4):
        names = [f"W{k}", f"gamma{k}", f"beta{k}"]
        x, block_backward = block(x, *map(net.get, names), net[f"running{k}"], training)
        steps.append((names, block_backward))

    def backward(dembedded: Array) -> Net:
        dx, grads = dembedded.reshape(x.shape), {}
        for names, block_backward in reversed(steps):
            dx, *dweights = block_backward(dx)
            grads.update(zip(names, dweights, strict=True))
        return grads

    return x.reshape(len(x), -1), backward


def draw_episode(
    labels: Array, way: int, shot: int, queries: int, rng: np.random.Generator
) -> tuple[Array, ...]:
    drawn = Split(np.zeros((len(labels), 1)), labels).draw(rng, way, shot, queries)
    return drawn.support[0], drawn.support_labels[0], drawn.query[0], drawn.query_labels[0]


def episode_loss(
    net: Net, support: Array, support_labels: Array, query: Array, query_labels: Array
) -> tuple[Array, Net]:
    embedded, embed_backward = embed(net, np.concatenate([support, query]), True)
    cosines, cosine_backward = cosine(embedded[len(support) :], embedded[: len(support)])
    alpha = np.exp(net["log_alpha"])
    loss, loss_backward = attention_loss(alpha * cosines, query_labels[:, None] == support_labels)
    dcosines = alpha * loss_backward(1.0)
    grads = embed_backward(np.concatenate(cosine_backward(dcosines)[::-1]))
    return loss, grads | {"log_alpha": (dcosines * cosines).sum()}


class Adam:
    def __init__(self) -> None:
        self.parameters: dict[str, layers.Parameter] = {}

    def step(self, net: Net, grads: Net, rate: float) -> None:
        if not self.parameters:
            self.parameters = {name: layers.Parameter(np.array(net[name])) for name in grads}
            self.optimiser = training.Adam(self.parameters.values())
        for name, parameter in self.parameters.items():
            parameter.value[...], parameter.grad[...] = net[name], grads[name]
        self.optimiser.step(rate)
        for name, parameter in self.parameters.items():
            net[name] = parameter.value.copy()


def train(
    net: Net,
    images: Array,
    labels: Array,
    rng: np.random.Generator,
    steps: int,
    way: int,
    rate: float,
) -> Iterator[float]:
    optimiser = Adam()
    for falling in (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2:
        support, support_labels, query, query_labels = draw_episode(labels, way, 1, 1, rng)
        loss, grads = episode_loss(
            net, images[support], support_labels, images[query], query_labels
        )
        optimiser.step(net, grads, rate * float(falling))
        yield float(loss)


def predict(net: Net, support: Array, support_labels: Array, query: Array) -> Array:
    cosines, _ = cosine(embed(net, query, False)[0], embed(net, support, False)[0])
    attention, _ = softmax(np.exp(net["log_alpha"]) * cosines)
    return attention @ layers.one_hot(support_labels, support_labels.max() + 1)


def lstm_gates(z: Array, c: Array) -> Pass:
    return layers.lstm_gates(z, c)


def lstm(x: Array, W: Array, b: Array) -> Pass:
    return _with_weights(layers.LSTM(x.shape[2], len(b) // 4, _UNUSED), [W, b], x)


def bilstm(x: Array, W_right: Array, b_right: Array, W_left: Array, b_left: Array) -> Pass:
    return _with_weights(layers.BiLSTM(x.shape[2], _UNUSED), [W_right, b_right, W_left, b_left], x)


def _one_task(result: Pass) -> Pass:
    """Take the library's axis of tasks off a pass whose first two inputs have it."""
    y, tasks_backward = result

    def backward(dy: Array) -> tuple[Array, ...]:
        dquery, dsupport, *dweights = tasks_backward(dy[None])
        return dquery[0], dsupport[0], *dweights

    return y[0], backward


def read(H: Array, G: Array) -> Pass:
    return _one_task(layers.read(H[None], G[None]))


def att_lstm(f: Array, G: Array, W: Array, b: Array, K: int) -> Pass:
    reader = layers.AttLSTM(f.shape[1], _UNUSED, steps=K)
    return _one_task(_with_weights(reader, [W, b], f[None], G[None]))


def full_context(net: Net, query: Array, support: Array) -> Pass:
    names = ["W_right", "b_right", "W_left", "b_left", "W_read", "b_read"]
    (G,), bilstm_backward = bilstm(support[None], *map(net.get, names[:4]))
    f, att_backward = att_lstm(query, G, *map(net.get, names[4:]), 3)

    def backward(df: Array, dG: Array) -> tuple[Array, Array, Net]:
        dquery, dG_read, *dread = att_backward(df)
        (dsupport,), *dbilstm = bilstm_backward((dG + dG_read)[None])
        return dquery, dsupport, dict(zip(names, dbilstm + dread, strict=True))

    return (f, G), backward
