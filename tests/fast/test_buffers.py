"""Memory is reused, but never while anything can still see it."""

import copy
import tracemalloc

import numpy as np
import pytest

import tinymatch as tm
from tinymatch.fast import accelerate, buffers, release_buffers, threads
from tinymatch.layers import Conv

LAYERS = pytest.mark.parametrize(
    "make",
    [
        lambda rng: Conv(5, 6, rng),
        lambda rng: tm.Conv4(1, rng, 6),
        lambda rng: tm.ResNet12(1, rng, 3),
    ],
    ids=["conv", "conv4", "resnet12"],
)


def batches(layer, rng, count):
    return rng.standard_normal((count, 3, 17, 18, 5 if isinstance(layer, Conv) else 1))


def test_a_block_comes_back_when_its_last_view_dies():
    array = buffers.empty((100, 100), np.float32)
    address, view = array.ctypes.data, array.T[::2]
    del array
    other = buffers.empty((100, 100), np.float32)
    assert not np.shares_memory(other, view)
    del view
    assert buffers.empty((100, 100), np.float32).ctypes.data == address


@LAYERS
@pytest.mark.parametrize("input_gradient", [False, True])
def test_two_live_closures_in_any_order_and_twice(engines, rng, make, input_gradient):
    layer, results = engines.unsettle(make(rng), rng), []
    xs = batches(layer, rng, 3)
    for model in accelerate(copy.deepcopy(layer), input_gradient=input_gradient), layer:
        (y1, first), (y2, second) = model(xs[0], training=True), model(xs[1], training=True)
        model.infer(xs[2])
        release_buffers()
        dxs = [first(y2), second(y1), first(y1)]
        grads = {name: p.grad for name, p in model.parameters().items()}
        results.append(grads | {"y1": y1, "y2": y2, "dx": np.array(dxs)})
    engines.assert_close(*results, but=[] if input_gradient else ["dx"])


@LAYERS
def test_what_a_used_block_held_changes_nothing(engines, rng, monkeypatch, make):
    layer, empty = engines.unsettle(make(rng), rng), buffers.empty

    def poisoned(shape, dtype):
        array = empty(shape, dtype)
        array[...] = np.nan
        return array

    monkeypatch.setattr(buffers, "empty", poisoned)
    x = batches(layer, rng, 1)[0]
    x.flags.writeable = False
    engines.assert_close(*engines.both(layer, x, False, training=True), but=["dx"])


def test_steps_after_the_first_need_no_new_blocks(blobs, tiny, monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 1)
    config = tiny.replace(width=32, queries=5)
    trainer = tm.Trainer(tm.build_model(config, blobs), blobs, config)
    release_buffers()
    tracemalloc.start()
    try:
        held = []
        for _ in range(10):
            trainer.step()
            held.append(tracemalloc.get_traced_memory()[0])
        release_buffers()
        released = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held[-1] < 1.05 * held[0]
    assert released < 0.1 * held[0]
