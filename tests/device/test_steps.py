"""What a training step asks of the device: few launches, wide ones, and no wait."""

import numpy as np
import pytest

import tinymatch as tm
from benchmarks.operations import STEPS, count
from tinymatch import backend, tall_sums

slower = pytest.mark.exhaustive


@pytest.mark.parametrize(
    ("row", "most_launches"),
    [
        ("omniglot", 160),
        pytest.param("fce", 700, marks=slower),
        pytest.param("tadam-resnet12", 1400, marks=slower),
        pytest.param("vit", 700, marks=slower),
        pytest.param("maml", 2100, marks=slower),
    ],
)
def test_the_default_step_fills_a_card_and_never_waits(device, row, most_launches):
    counts = count(STEPS[row])
    assert counts["narrow_share"] < 0.01  # on the reference engine, every row is above this
    assert counts["launches"] + counts["replayed"] <= most_launches
    assert counts["launches"] <= 20
    assert (counts["to_host"], counts["waits"]) == (0, 0)


def test_a_step_makes_one_copy_to_the_device(device):
    assert count(STEPS["omniglot"], width=2, way=5)["to_device"] == 1


def test_more_tasks_and_queries_take_no_more_launches(device):
    sizes = {"tasks": 2}, {"tasks": 3, "queries": 2}  # with one, some reshapes need no copy
    fewer, more = (count(STEPS["fce"], width=2, way=3, size=16, **size) for size in sizes)
    assert (fewer["launches"], fewer["replayed"]) == (more["launches"], more["replayed"])


def test_the_loop_reads_back_only_at_reports(device, blobs, tiny):
    copies = []
    for steps in 1, 1, 10:  # each has one report, and the first may also run the self-check
        config = tiny.replace(backend="cupy", steps=steps, eval_every=0)
        with device.recording() as record:
            tm.fit(tm.build_model(config, blobs), blobs, config, progress_bar=False)
        copies.append(record.counts["to_host"])
    assert copies[1] == copies[2] > 0


def test_tf32_rounds_in_the_step_and_nowhere_else(device, blobs, tiny):
    losses = []
    for tf32 in False, True, False:
        config = tiny.replace(backend="cupy", tf32=tf32)
        losses.append(float(tm.Trainer(tm.build_model(config, blobs), blobs, config).step()))
    assert losses[0] == losses[2] != losses[1]
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


@pytest.mark.parametrize("method", ["sum", "mean", "var"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1024, 3), {"axis": 0}),
        ((257, 3), {"axis": 0, "keepdims": True}),  # a row is left over
        ((2, 19, 17, 3), {"axis": (2, 1)}),
        ((3, 300), {"axis": -1, "keepdims": True}),
        ((30, 11), {}),
        ((20, 2, 20), {"axis": (0, 2)}),  # these axes are not neighbours
        ((300, 2), {"axis": 0, "dtype": np.float64}),
        ((300, 0), {"axis": 0}),
    ],
)
def test_a_tall_sum_is_numpys(cupy, rng, method, shape, options):
    x = 1000 + rng.standard_normal(shape[::-1]).T  # not in C's order, and far from 0
    with tall_sums.in_two_stages(cupy):
        found = getattr(cupy.asarray(x), method)(**options).get()
    np.testing.assert_allclose(found, getattr(x, method)(**options), rtol=1e-11, strict=True)


def test_a_tall_sum_is_wide_only_while_the_engine_asks(cupy, device):
    def narrow_share():
        with device.recording() as record:
            x.sum(axis=0)
        return record.narrow_share

    x = cupy.ones((50_000, 64))
    with tall_sums.in_two_stages(cupy):
        (other_thread := tall_sums.in_two_stages(cupy)).__enter__()
    assert narrow_share() < 0.03
    other_thread.__exit__(None, None, None)
    assert narrow_share() == 1


def test_the_normal_distribution_takes_a_complex_step(cupy):
    x = np.linspace(-4, 4, 9) + 1e-20j * np.arange(1, 10)
    found, expected = backend.normal_cdf(cupy.asarray(x)).get(), backend.normal_cdf(x)
    np.testing.assert_allclose([found.real, found.imag], [expected.real, expected.imag], rtol=1e-12)
