"""The fast engine computes what the textbook layers do."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinymatch as tm
from data_tools import draw_glyphs, load_lake_runs
from tinymatch.fast import accelerate
from tinymatch.layers import BiLSTM, Conv
from tinymatch.layers.lstm import LSTM

generators = st.integers(0, 2**16).map(np.random.default_rng)
channels = st.sampled_from([1, 2, 3, 4, 5, 7, 12])  # Winograd takes over from 5


@settings(max_examples=60)
@given(
    st.tuples(st.integers(1, 9), st.integers(1, 30), st.integers(1, 30), channels),
    channels,
    st.sampled_from([3, 1, 5]),
    generators,
)
def test_convolution(engines, shape, outputs, kernel, rng):
    conv = Conv(shape[3], outputs, rng, kernel).to(dtype=np.float64)
    engines.assert_close(*engines.both(conv, rng.standard_normal(shape)), tolerance=1e-11)


@given(st.tuples(st.integers(1, 4), st.integers(1, 9), channels), channels, generators)
def test_lstm(engines, shape, width, rng):
    lstm = engines.unsettle(LSTM(shape[2], width, rng), rng)
    engines.assert_close(*engines.both(lstm, rng.standard_normal(shape)), tolerance=1e-12)


def test_lstm_keeps_float32(engines, rng):
    x = rng.standard_normal((1, 60, 64), np.float32)
    engines.assert_close(*engines.both(LSTM(64, 64, rng), x), tolerance=1e-5)


@pytest.mark.parametrize("concatenate", [False, True])
def test_lstm_gradient_check(rng, concatenate):
    bilstm = accelerate(BiLSTM(3, rng, concatenate))
    assert type(bilstm.leftward) is not LSTM
    report = tm.check_gradients(bilstm, rng.standard_normal((2, 4, 3)))
    assert report, report


def assert_same_encoder(engines, encoder, x, tasks, training, input_gradient, rng):
    """With γ of both signs, in batch norm and in FiLM. No tasks means no FiLM."""
    engines.unsettle(encoder, rng)
    options = {"films": engines.films(encoder, tasks, rng)} if tasks else {}
    fast, reference = engines.both(encoder, x, input_gradient, training=training, **options)
    assert input_gradient or fast["dx"] is None
    engines.assert_close(fast, reference, but=[] if input_gradient else ["dx"])
    engines.assert_close(*({"y": m.infer(x, **options)} for m in (accelerate(encoder), encoder)))


@settings(max_examples=60)
@given(
    st.tuples(st.integers(1, 5), st.integers(16, 37), st.integers(16, 37), channels),
    channels,
    st.integers(0, 3),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    generators,
)
def test_conv4(engines, shape, width, tasks, switches, rng):
    training, input_gradient, last_relu = switches
    encoder = tm.Conv4(shape[3], rng, width, last_relu, conditionable=True)
    x = rng.standard_normal((shape[0] * max(tasks, 1), *shape[1:]))
    assert_same_encoder(engines, encoder, x, tasks, training, input_gradient, rng)


@given(
    st.tuples(st.integers(1, 4), st.integers(1, 20), st.integers(1, 20), channels),
    st.integers(1, 5),
    st.integers(0, 2),
    st.tuples(st.booleans(), st.booleans()),
    generators,
)
def test_resnet12(engines, shape, width, tasks, switches, rng):
    encoder = tm.ResNet12(shape[3], rng, width, conditionable=True)
    x = rng.standard_normal((shape[0] * max(tasks, 1), *shape[1:]))
    assert_same_encoder(engines, encoder, x, tasks, *switches, rng)


@pytest.mark.parametrize(("shape", "tasks"), [((62, 28, 28, 1), 2), ((3, 84, 84, 3), 0)])
def test_conv4_at_full_size_where_a_batch_has_many_chunks(engines, rng, shape, tasks):
    encoder = tm.Conv4(shape[3], rng, conditionable=True)
    assert_same_encoder(engines, encoder, rng.random(shape), tasks, True, False, rng)


def test_resnet12_so_wide_that_swish_is_worked_out_again(engines, rng):
    encoder = tm.ResNet12(3, rng, width=8, conditionable=True)
    assert_same_encoder(engines, encoder, rng.random((4, 9, 16, 3)), 2, True, True, rng)


@pytest.mark.parametrize("input_gradient", [False, True])
@pytest.mark.parametrize("ink", [0, 1])
@pytest.mark.parametrize("kind", [tm.Conv4, tm.ResNet12])
def test_pooling_ties_on_blank_paper(engines, rng, kind, ink, input_gradient):
    """Rounding may pick another of the equal pixels, which moves dx and nothing else."""
    x = np.ones((6, 28, 28, 1))
    x[:, 8:14, 9:13] -= ink * rng.random((6, 6, 4, 1))
    encoder = engines.unsettle(kind(1, rng, width=6), rng)
    engines.assert_close(*engines.both(encoder, x, input_gradient, training=True), but=["dx"])


@pytest.mark.parametrize("input_gradient", [False, True])
@pytest.mark.parametrize("zeros", [np.s_[::2], np.s_[:]])
@pytest.mark.parametrize("kind", [tm.Conv4, tm.ResNet12])
def test_gamma_of_zero(engines, rng, kind, zeros, input_gradient):
    """Every window is a tie, so γ has no one gradient. It must still have a finite one."""
    encoder = engines.unsettle(kind(1, rng, width=6), rng)
    for name, parameter in encoder.parameters().items():
        if name.endswith("gamma"):
            parameter.value[zeros] = 0
    x = rng.random((4, 18, 18, 1))
    fast, reference = engines.both(encoder, x, input_gradient, training=True)
    engines.assert_close(fast, reference, but=[name for name in fast if name.startswith("d")])
    assert all(np.isfinite(array).all() for array in fast.values() if array is not None)


@pytest.mark.filterwarnings("error")
def test_swish_where_its_exponential_overflows(engines, rng):
    encoder = engines.unsettle(tm.ResNet12(1, rng, width=5), rng)
    for block in encoder.blocks:
        block.units[0].norm.beta.value[:2] = -1000, 1000
    engines.assert_close(*engines.both(encoder, rng.random((3, 8, 8, 1)), training=True))


@pytest.fixture(params=["glyphs", "omniglot"])
def drawings(request):
    if request.param == "glyphs":
        images = draw_glyphs(range(2), size=28)
    else:
        images = load_lake_runs(request.getfixturevalue("real_data") / "omniglot").support[:2]
    return images.reshape(40, 28, 28, 1).astype(np.float32) / 255


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("kind", "width"), [(tm.Conv4, 64), (tm.ResNet12, 8)])
def test_float32_on_drawings(rng, drawings, kind, width, training):
    """Against the reference in float64, so that all of the error is the fast engine's own."""
    encoder = kind(1, rng, width)
    blocks = getattr(encoder, "blocks", [])
    for unit in [u for b in blocks for u in (*b.units, b.shortcut)] or encoder.units:
        unit.norm.momentum = 1  # take on the drawings' statistics, or every output would be near 0
    fast = accelerate(encoder)
    fast(drawings, training=True)
    exact = copy.deepcopy(encoder).to(dtype=np.float64)
    ours, expected = (
        m(x, training=True)[0] if training else m.infer(x)
        for m, x in [(fast, drawings[::2]), (exact, drawings[::2].astype(np.float64))]
    )
    assert ours.dtype == np.float32
    assert expected.max() > 0.5
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("input_gradient", [False, True])
def test_float32_variance_where_the_mean_dwarfs_it(engines, rng, input_gradient):
    encoder = tm.Conv4(1, rng, width=6)
    encoder.units[0].norm.momentum = 1
    weight = encoder.units[0].conv.weight.value
    weight[...], weight[1, 1] = 0, 1  # no border effects: y = x
    x = (300 + rng.standard_normal((4, 16, 16, 1))).astype(np.float32)
    fast, _ = engines.both(encoder, x, input_gradient, training=True)
    exact = x.var(dtype=np.float64, ddof=1)
    np.testing.assert_allclose(fast["units.0.norm.running_variance"], exact, rtol=1e-4)


TADAM = {"head": "prototypes", "metric": "euclidean", "conditioning": True, "cotraining": True}


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"support_context": True, "query_context": True},
        TADAM | {"tasks": 2},
        TADAM | {"tasks": 2, "encoder": "resnet12"},
    ],
    ids=["matching", "fce", "tadam", "tadam_resnet12"],
)
def test_whole_models_train_and_evaluate_alike(engines, blobs, tiny, rng, recipe):
    config = tiny.replace(width=6, algorithm="sgd", warmup=0, auxiliary_batch=8, **recipe)
    start, results = engines.unsettle(tm.build_model(config, blobs), rng), []
    for engine in "fast", "reference":
        model = copy.deepcopy(start)
        trainer = tm.Trainer(model, blobs, config.replace(engine=engine))
        losses = [trainer.step() for _ in range(3)]
        score = tm.measure_accuracy(model, blobs.val, episodes=3, engine=engine)
        results.append(model.arrays() | {"losses": np.array([*losses, score.loss])})
    engines.assert_close(*results)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("kind", [tm.Conv4, tm.ResNet12])
def test_gradient_check_without_an_input_gradient(engines, rng, kind, training):
    """As training runs it. The gradcheck table has the fast layers that do return dx."""
    encoder = accelerate(engines.unsettle(kind(2, rng, width=5 if kind is tm.Conv4 else 2), rng))
    x = rng.standard_normal((3, 17, 16, 2))
    report = tm.check_gradients(
        lambda: encoder(x, training=training), layer=encoder, elements=1, directions=1
    )
    assert report, report


def test_a_kept_filter_is_not_used_once_its_weights_or_the_images_change(rng):
    textbook = tm.ResNet12(3, rng, width=8).to(dtype=np.float64)
    fast = accelerate(textbook)
    for side, change in (12, 0), (12, 0), (12, 0.1), (9, 0):
        textbook.blocks[1].units[1].conv.weight.value[0, 0, 0, 0] += change
        x = rng.random((3, side, side, 3))
        np.testing.assert_allclose(fast.infer(x), textbook.infer(x), rtol=1e-9, atol=1e-12)
