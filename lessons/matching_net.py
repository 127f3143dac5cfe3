"""A whole Matching Network on one page: layers, backward pass, optimiser and training loop.

    python lessons/matching_net.py

It needs only NumPy, and data_tools for the images. Every function returns its output and its own
backward pass, which turns the gradient of the loss with respect to that output into the gradients
with respect to the inputs. The numbers in brackets are the lessons that derive each part.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from data_tools import Episode, Split, load_glyphs, sample_episode

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]
Pass: TypeAlias = tuple[Array, Callable[..., Any]]  # an output, and its backward pass

BLOCKS = 4  # each halves the image: 28 → 14 → 7 → 3 → 1


def convolve(x: Array, weight: Array) -> Pass:
    """[4] x is (n, height, width, inputs), and weight is (3, 3, inputs, outputs)."""
    n, height, width, inputs = x.shape
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    shifts = [np.s_[:, u : u + height, v : v + width] for u in range(3) for v in range(3)]
    patches = np.concatenate([padded[shift] for shift in shifts], axis=3).reshape(-1, 9 * inputs)
    matrix = weight.reshape(9 * inputs, -1)

    def backward(dy: Array) -> tuple[Array, Array]:
        dy = dy.reshape(len(patches), -1)
        dpatches = (dy @ matrix.T).reshape(n, height, width, 9, inputs)
        dpadded = np.zeros_like(padded)
        for k, shift in enumerate(shifts):  # a pixel was copied nine times: add up the copies
            dpadded[shift] += dpatches[:, :, :, k]
        return dpadded[:, 1:-1, 1:-1], (patches.T @ dy).reshape(weight.shape)

    return (patches @ matrix).reshape(n, height, width, -1), backward


def batch_norm(x: Array, gamma: Array, beta: Array, running: Array, training: bool) -> Pass:
    """[5] `running` holds the average mean and variance, (2, channels), and training updates it."""
    axes, m = (0, 1, 2), x[..., 0].size
    mean, variance = (x.mean(axes), x.var(axes)) if training else running
    if training:
        running += 0.1 * (np.stack([mean, variance * m / (m - 1)]) - running)
    sigma = np.sqrt(variance + 1e-5)
    x_hat = (x - mean) / sigma

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        dgamma, dbeta = (dy * x_hat).sum(axes), dy.sum(axes)
        if training:  # x also moved the mean and the variance
            dy = dy - dbeta / m - x_hat * (dgamma / m)
        return dy * (gamma / sigma), dgamma, dbeta

    return gamma * x_hat + beta, backward


def relu(x: Array) -> Pass:
    """[2] max(x, 0)."""
    return np.maximum(x, 0), lambda dy: dy * (x > 0)


def max_pool(x: Array) -> Pass:
    """[4] The largest value of each 2×2 window. An odd last row or column is dropped."""
    height, width = x.shape[1] // 2 * 2, x.shape[2] // 2 * 2
    corners = [np.s_[:, u:height:2, v:width:2] for u in (0, 1) for v in (0, 1)]
    windows = np.stack([x[corner] for corner in corners])

    def backward(dy: Array) -> Array:
        winner, dx = windows.argmax(axis=0), np.zeros_like(x)  # one winner, even in a tie
        for k, corner in enumerate(corners):
            dx[corner] = dy * (winner == k)
        return dx

    return windows.max(axis=0), backward


def normalise(x: Array) -> Pass:
    """[3] Each row at length 1, so that the dot product of two rows is their cosine."""
    length = np.sqrt((x * x).sum(axis=1, keepdims=True) + 1e-12)
    u = x / length
    return u, lambda du: (du - u * (du * u).sum(axis=1, keepdims=True)) / length


def softmax(scores: Array) -> tuple[Array, Array]:
    """[3] Each row's softmax, and the log of the sum that it was divided by."""
    top = scores.max(axis=1, keepdims=True)
    e = np.exp(scores - top)
    total = e.sum(axis=1, keepdims=True)
    return e / total, top + np.log(total)


class MatchingNet:
    """Conv-4, then attention over the support set by scaled cosine. One task at a time."""

    def __init__(self, rng: np.random.Generator, width: int = 32) -> None:
        self.weights: Arrays = {"log_alpha": np.array(np.log(20), np.float32)}
        self.running = [np.array([[0] * width, [1] * width], np.float32) for _ in range(BLOCKS)]
        for k in range(BLOCKS):
            filters = rng.normal(0, (0.2 / (9 * width)) ** 0.5, (3, 3, width if k else 1, width))
            self.weights[f"filters{k}"] = filters.astype(np.float32)
            self.weights[f"gamma{k}"] = np.ones(width, np.float32)
            self.weights[f"beta{k}"] = np.zeros(width, np.float32)

    def embed(self, x: Array, training: bool) -> Pass:
        """Images (n, height, width, 1) to embeddings (n, d). Backward gives gradients by name."""
        w, backwards = self.weights, []
        for k, running in enumerate(self.running):
            x, conv_backward = convolve(x, w[f"filters{k}"])
            x, norm_backward = batch_norm(x, w[f"gamma{k}"], w[f"beta{k}"], running, training)
            x, relu_backward = relu(x)
            x, pool_backward = max_pool(x)
            backwards.append((conv_backward, norm_backward, relu_backward, pool_backward))

        def backward(dx: Array) -> Arrays:
            dx, grads = dx.reshape(x.shape), {}
            for k in reversed(range(BLOCKS)):
                conv_backward, norm_backward, relu_backward, pool_backward = backwards[k]
                dx = relu_backward(pool_backward(dx))
                dx, grads[f"gamma{k}"], grads[f"beta{k}"] = norm_backward(dx)
                dx, grads[f"filters{k}"] = conv_backward(dx)
            return grads

        return x.reshape(len(x), -1), backward

    def score(self, episode: Episode, training: bool) -> Pass:
        """[3] α · cosine between each query and each support item: (queries, items)."""
        items = episode.support.shape[1]
        images = np.concatenate([episode.support[0], episode.query[0]])
        embedded, embed_backward = self.embed(images, training)  # one encoder, one batch
        unit, normalise_backward = normalise(embedded)
        support, query = unit[:items], unit[items:]
        alpha = np.exp(self.weights["log_alpha"])
        scores = alpha * query @ support.T

        def backward(dscores: Array) -> Arrays:
            dunit = alpha * np.concatenate([dscores.T @ query, dscores @ support])
            grads: Arrays = embed_backward(normalise_backward(dunit))
            return grads | {"log_alpha": (dscores * scores).sum()}

        return scores, backward

    def loss_and_gradients(self, episode: Episode) -> tuple[float, Arrays]:
        """[3] The mean over queries of −log(the attention paid to the true class)."""
        scores, backward = self.score(episode, training=True)
        correct = episode.query_labels[0][:, None] == episode.support_labels[0]
        attention, log_all = softmax(scores)
        wanted, log_true = softmax(np.where(correct, scores, -np.inf))
        return float((log_all - log_true).mean()), backward((attention - wanted) / len(scores))

    def predict(self, episode: Episode) -> Array:
        """[3] P(y | x, S): each support item votes for its class. (queries, way)."""
        attention, _ = softmax(self.score(episode, training=False)[0])
        probabilities: Array = attention @ np.eye(episode.way)[episode.support_labels[0]]
        return probabilities


def train(net: MatchingNet, classes: Split, rng: np.random.Generator, steps: int = 150) -> None:
    """[6] Each step draws a 20-way 1-shot episode and makes one update with Adam."""
    mean = {name: np.zeros_like(weight) for name, weight in net.weights.items()}
    square = {name: np.zeros_like(weight) for name, weight in net.weights.items()}
    for step in range(1, steps + 1):
        loss, grads = net.loss_and_gradients(sample_episode(classes, rng, way=20))
        rate = 0.005 * (1 - (step - 1) / steps)
        for name, grad in grads.items():
            mean[name] += 0.1 * (grad - mean[name])
            square[name] += 0.001 * (grad * grad - square[name])
            m, v = mean[name] / (1 - 0.9**step), square[name] / (1 - 0.999**step)
            net.weights[name] -= rate * m / (np.sqrt(v) + 1e-8)
        if step % 25 == 0:
            print(f"step {step:3}  loss {loss:.3f}")


def evaluate(net: MatchingNet, classes: Split, episodes: int = 100) -> tuple[float, float]:
    """[6] 5-way 1-shot accuracy, and half the width of its 95% interval over episodes."""
    rng, accuracies = np.random.default_rng(0), np.empty(episodes)
    for k in range(episodes):
        episode = sample_episode(classes, rng, way=5, shot=1, queries=2)
        accuracies[k] = (net.predict(episode).argmax(axis=1) == episode.query_labels[0]).mean()
    return accuracies.mean(), 1.96 * accuracies.std(ddof=1) / episodes**0.5


def main() -> None:
    rng, glyphs = np.random.default_rng(0), load_glyphs()
    net = MatchingNet(rng)
    print("Before training: {:.1%} ± {:.1%}".format(*evaluate(net, glyphs.test)))
    train(net, glyphs.train, rng)
    print(
        "After, on classes it has never seen: {:.1%} ± {:.1%}".format(*evaluate(net, glyphs.test))
    )


if __name__ == "__main__":
    main()
