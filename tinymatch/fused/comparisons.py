"""Do one piece of work twice: by the kernels, and by the textbook on the host in float64.

Each function gives the largest difference in any result, as a share of that array's largest value
(or of 1, if that is more). `real` is the kernels' dtype. Both sides start from the same numbers.
"""

import copy
import operator
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from data_tools import Augmentation
from data_tools.batches import sent_together
from tinymatch import backend, layers
from tinymatch.backend import Array
from tinymatch.fused import update
from tinymatch.fused.images import load_images
from tinymatch.fused.pool import max_pool
from tinymatch.fused.replay import Replay
from tinymatch.fused.swap import fuse
from tinymatch.layers import Film, Layer


def difference(ours: Sequence[Array], textbook: Sequence[Array]) -> float:
    """NaN if any result is."""
    shares = [
        np.abs(backend.to_host(a) - b).max() / max(np.abs(b).max(), 1)
        for a, b in zip(ours, textbook, strict=True)
    ]
    return float(np.max(shares))


def noise(shape: tuple[int, ...], seed: int) -> Array:
    """Normal numbers that float32 holds exactly."""
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(np.float64)


def unsettled(layer: Layer) -> Layer:
    """Leave no γ, β, bias or running statistic at a 0 or 1 that would hide a slip."""
    for seed, (name, buffer) in enumerate(layer.state().items()):
        if buffer.value.ndim < 2:
            values = noise(buffer.value.shape, seed)
            buffer.value[...] = 0.5 + abs(values) if name.endswith("variance") else values
    return layer


def both_passes(layer: Layer, x: Array, films: Sequence[Film], training: bool) -> list[Array]:
    """The output, the running statistics, and every gradient, each added to one already there."""
    xp = backend.of(x)
    parameters = [p for each in (layer, *films) for p in each.parameters().values()]
    for parameter in parameters:
        parameter.grad += 1
    y, backward = layer(x, training=training, **({"films": films} if films else {}))
    dx = backward(xp.asarray(noise(y.shape, seed=1).astype(y.dtype)))
    return [y, dx, *(p.grad for p in parameters), *(b.value for b in layer.state().values())]


def compare_layer(
    xp: ModuleType, real: Any, layer: Layer, x: Array, tasks: int = 0, training: bool = True
) -> float:
    """An encoder or an LSTM. With `tasks`, an encoder is conditioned on that many."""
    widths = getattr(layer, "film_widths", ()) if tasks else ()
    films = [Film(*noise((2, tasks, width), seed)) for seed, width in enumerate(widths)]

    def run(module: ModuleType, dtype: Any) -> list[Array]:
        own, *own_films = (copy.deepcopy(each).to(module, dtype) for each in (layer, *films))
        own = own if module is np else fuse(own, input_gradient=True)
        return both_passes(own, module.asarray(x.astype(dtype)), own_films, training)  # type: ignore[arg-type]

    return difference(run(xp, real), run(np, np.float64))


def compare_replay(xp: ModuleType, real: Any, layer: Layer, shape: tuple[int, ...]) -> float:
    """Three passes, each on its own input. The second is recorded, and the third is replayed."""

    def learn(layer: Layer, x: Array) -> Array:
        y, backward = layer(x, training=True)
        backward(y)
        return y

    def run(module: ModuleType, dtype: Any) -> list[Array]:
        own = copy.deepcopy(layer).to(module, dtype)
        own = own if module is np else fuse(own)
        call: Any = operator.call if module is np else Replay(module, own)
        ys = [call(learn, own, module.asarray(noise(shape, k).astype(dtype))) for k in range(3)]
        return [*ys, *(p.grad for p in own.parameters().values())]

    return difference(run(xp, real), run(np, np.float64))


def compare_pooling(xp: ModuleType, real: Any, shape: tuple[int, ...], ceil: bool) -> float:
    """On whole numbers, so that many windows have a tie."""
    x = noise(shape, seed=0).round()
    y, backward = layers.max_pool(x, ceil)
    ours, our_backward = max_pool(xp.asarray(x.astype(real)), ceil)
    dy = noise(y.shape, seed=1)
    return difference([ours, our_backward(xp.asarray(dy.astype(real)))], [y, backward(dy)])


def compare_loading(
    xp: ModuleType, real: Any, shape: tuple[int, ...], augmentation: Augmentation
) -> float:
    rng = np.random.default_rng(0)
    items = rng.integers(256, size=(7, *shape[1:]), dtype=np.uint8)
    indices, distortions = rng.integers(-7, 7, size=shape[0]), augmentation.draw(rng, shape)
    on_device: list[Any] = sent_together([items, indices, distortions], xp)
    ours = load_images(on_device[0], on_device[1], on_device[2], real)
    return difference([ours], [distortions(items[indices] / 255)])


def compare_updates(xp: ModuleType, real: Any, algorithm: str, sizes: Sequence[int]) -> float:
    """A third step, on tensors of these sizes, after each gradient longer than 3 is clipped."""
    starts = np.cumsum([0, *sizes], dtype=np.int32)
    values, grads, mean, square = abs(noise((4, int(starts[-1])), seed=0))
    grads *= np.sign(noise(grads.shape, seed=1))
    ours = [xp.asarray(array.astype(real)) for array in (values, grads, mean, square)]
    update.clip_each(ours[1], xp.asarray(starts), limit=3)
    for grad in np.split(grads, starts[1:-1]):
        grad *= min(1, 3 / np.linalg.norm(grad))
    if algorithm == "sgd":
        update.sgd_step(ours[0], ours[1], ours[2], rate=0.5, momentum=0.9)
        direction = mean = 0.9 * mean + grads
    else:
        update.adam_step(ours[0], ours[1], ours[2], ours[3], 0.5, (0.9, 0.99), updates=3, eps=0.01)
        mean, square = 0.9 * mean + 0.1 * grads, 0.99 * square + 0.01 * grads**2
        direction = mean / (1 - 0.9**3) / (np.sqrt(square / (1 - 0.99**3)) + 0.01)
    return difference(ours, [values - 0.5 * direction, 0 * grads, mean, square])
