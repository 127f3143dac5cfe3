"""Threads change how long a result takes, and nothing else."""

import copy
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import tinymatch as tm
from tinymatch.fast import accelerate, buffers, one_blas_thread, threads


@pytest.fixture
def use_cores(monkeypatch):
    """Pretend to have this many cores, and share out even the lightest work."""
    monkeypatch.setattr(threads, "FEW_NUMBERS", 0)
    return lambda count: monkeypatch.setattr(threads, "cores", lambda: count)


@pytest.fixture
def blas_threads():
    """Sets BLAS to three threads, and gives a function that reads the setting."""
    threads._blas.cache_clear()  # An earlier test may have loaded SciPy, which has its own BLAS.
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("this BLAS has no thread setting")
    with blas.limit(limits=3):
        yield lambda: {library["num_threads"] for library in blas.info()}


@pytest.mark.parametrize(("kind", "width", "n"), [(tm.Conv4, 64, 100), (tm.ResNet12, 8, 100)])
def test_the_same_bits_whatever_the_cores_and_timing(
    engines, rng, use_cores, monkeypatch, kind, width, n
):
    encoder, x = kind(1, rng, width), rng.random((n, 28, 28, 1), np.float32)
    monkeypatch.setattr("tinymatch.fast.conv.TILES", 30)  # so that there are chunks for five cores
    empty, delays, seen = buffers.empty, random.Random(0), set()

    def dawdle(shape, dtype):
        seen.add(threading.get_ident())
        if delays.random() < 0.05:
            time.sleep(0.001)
        return empty(shape, dtype)

    def run(cores):
        use_cores(cores)
        fast = accelerate(copy.deepcopy(encoder))
        return engines.run(fast, x, training=True), fast.infer(x)

    alone = run(1)
    monkeypatch.setattr(buffers, "empty", dawdle)
    for cores in 2, 5:
        np.testing.assert_equal(run(cores), alone)
    assert len(seen) > 2


@pytest.mark.parametrize("cores", [1, 2, 3, 7])
def test_each_job_is_done_once_and_keeps_its_place(use_cores, cores):
    use_cores(cores)
    done = []

    def square(k):
        time.sleep(0.01 * (k == 0))
        done.append(k)
        return k * k

    assert threads.parallel(square, range(11)) == [k * k for k in range(11)]
    assert sorted(done) == list(range(11))


def test_every_core_works_at_once(use_cores):
    use_cores(3)
    meeting = threading.Barrier(3, timeout=10)
    assert sorted(threads.parallel(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_a_process_held_to_one_core_uses_one():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        used = threads.parallel(lambda _: time.sleep(0.002) or threading.get_ident(), range(4))
    finally:
        os.sched_setaffinity(0, allowed)
    assert set(used) == {threading.get_ident()}


def test_blas_is_held_to_one_thread_and_let_go(blas_threads, blobs, tiny):
    buffer_size = np.getbufsize()
    assert threads.parallel(lambda _: blas_threads(), range(2)) == [{1}, {1}]
    model = tm.build_model(tiny, blobs)
    tm.Trainer(model, blobs, tiny).step()
    tm.measure_accuracy(model, blobs.val, episodes=2)
    assert blas_threads() == {3}
    assert np.getbufsize() == buffer_size


@pytest.mark.parametrize("failing", [0, 3])
def test_an_error_in_any_thread_reaches_the_caller(blas_threads, use_cores, failing):
    use_cores(2)
    with pytest.raises(ZeroDivisionError):
        threads.parallel(lambda k: time.sleep(0.002) or 1 / (k - failing), range(4))
    assert blas_threads() == {3}


def test_blas_comes_back_only_when_the_last_holder_leaves(blas_threads):
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)  # out of order, as two of the user's threads may be
    assert blas_threads() == {1}
    second.__exit__(None, None, None)
    assert blas_threads() == {3}


def test_the_users_own_threads_can_share_a_model(rng):
    encoder = accelerate(tm.Conv4(1, rng, width=8))
    batches = rng.random((8, 20, 16, 16, 1), np.float32)
    with ThreadPoolExecutor(4) as users:
        together = list(users.map(encoder.infer, batches))
    np.testing.assert_equal(together, [encoder.infer(batch) for batch in batches])


def test_a_job_may_share_out_jobs_of_its_own(use_cores):
    use_cores(2)
    sums = threads.parallel(lambda k: sum(threads.parallel(abs, range(-k, 0))), range(6))
    assert sums == [0, 1, 3, 6, 10, 15]
