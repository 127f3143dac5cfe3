import numpy as np
import pytest

from tinymatch import layers
from tinymatch.training import SGD, Adam

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
F = torch.nn.functional


def channels_first(function):
    return lambda p, x: function(p, x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (layers.relu, F.relu),
        (layers.sigmoid, torch.sigmoid),
        (layers.tanh, torch.tanh),
        (layers.swish, F.silu),
        (layers.softmax, lambda x: x.softmax(-1)),
        (layers.logsumexp, lambda x: x.logsumexp(-1)),
        (layers.normalise, lambda x: F.normalize(x, dim=-1)),
        (layers.global_average_pool, lambda x: x.mean((1, 2))),
    ],
)
def test_functions(ours, theirs, agree, rng):
    agree(ours, lambda p, x: theirs(x), rng.standard_normal((2, 3, 4, 5)))


def test_linear(agree, rng):
    def theirs(p, x):
        return F.linear(x, p["weight"].T, p["bias"])

    agree(layers.Linear(4, 3, rng), theirs, rng.standard_normal((5, 4)))


def test_cosine_classifier(agree, rng):
    def theirs(p, x):
        return 7 * F.linear(F.normalize(x), F.normalize(p["weight"]))

    agree(layers.CosineClassifier(4, 3, rng, alpha=7), theirs, rng.standard_normal((5, 4)))


@pytest.mark.parametrize("kernel", [1, 3])
def test_conv(kernel, agree, rng):
    theirs = channels_first(
        lambda p, x: F.conv2d(x, p["weight"].permute(3, 2, 0, 1), padding="same")
    )
    agree(layers.Conv(2, 3, rng, kernel), theirs, rng.standard_normal((2, 5, 6, 2)))


@pytest.mark.parametrize("ceil", [False, True])
def test_max_pool_with_ties(ceil, agree, rng):
    theirs = channels_first(lambda p, x: F.max_pool2d(x, 2, ceil_mode=ceil))
    agree(layers.max_pool, theirs, rng.standard_normal((2, 5, 7, 2)).round(), ceil=ceil)


@pytest.mark.parametrize("training", [True, False])
def test_batch_norm(training, agree, rng):
    def theirs(p, x):
        return F.batch_norm(
            x, p["running_mean"], p["running_variance"], p["gamma"], p["beta"], training
        )

    x = rng.standard_normal((3, 2, 4, 5))
    agree(layers.BatchNorm(5), channels_first(theirs), x, training=training)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (layers.cosine, lambda q, s: F.cosine_similarity(q[:, :, None], s[:, None], dim=-1)),
        (layers.one_sided_cosine, lambda q, s: q @ F.normalize(s, dim=-1).mT),
        (layers.euclidean, lambda q, s: -torch.cdist(q, s)),
        (layers.squared_euclidean, lambda q, s: -(torch.cdist(q, s) ** 2)),
    ],
)
def test_similarities(ours, theirs, agree, rng):
    pair = rng.standard_normal((2, 3, 4)), rng.standard_normal((2, 5, 4))
    agree(ours, lambda p, q, s: theirs(q, s), *pair)


def test_cross_entropy(agree, rng):
    def theirs(p, scores, correct):
        return F.cross_entropy(scores, correct.double())

    correct = layers.one_hot(np.array([2, 0, 1, 1]), 3)
    agree(layers.attention_loss, theirs, rng.standard_normal((4, 3)), correct)


def test_embedding(agree, rng):
    ids = rng.integers(5, size=(3, 4))
    agree(layers.Embedding(5, 2, rng), lambda p, ids: F.embedding(ids, p["weight"]), ids)


def cell_weights(p, prefix, inputs):
    """Our [x, h] W + b with gates i, f, o, g, as PyTorch's four arrays with gates i, f, g, o."""
    weight, bias = (
        torch.cat([p[prefix + name].chunk(4, -1)[k] for k in (0, 1, 3, 2)], -1)
        for name in ("linear.weight", "linear.bias")
    )
    return weight[:inputs].T, weight[inputs:].T, bias, torch.zeros_like(bias)


def test_lstm_cell(agree, rng):
    def theirs(p, x, h, c):
        return torch.lstm_cell(x, (h, c), *cell_weights(p, "", 4))

    agree(layers.LSTMCell(4, 3, rng), theirs, *(rng.standard_normal((2, d)) for d in (4, 3, 3)))


@pytest.mark.parametrize("concatenate", [False, True])
def test_bilstm(concatenate, agree, rng):
    stock = torch.nn.LSTM(4, 2 if concatenate else 4, batch_first=True, bidirectional=True).double()

    def theirs(p, x):
        weights = cell_weights(p, "rightward.cell.", 4) + cell_weights(p, "leftward.cell.", 4)
        named = dict(zip(dict(stock.named_parameters()), weights, strict=True))
        both, _ = torch.func.functional_call(stock, named, x)
        return x + (both if concatenate else sum(both.chunk(2, -1)))

    agree(layers.BiLSTM(4, rng, concatenate), theirs, rng.standard_normal((2, 5, 4)))


@pytest.mark.parametrize("add_read", [False, True])
def test_attlstm(add_read, agree, rng):
    def one_task(p, f, g):
        weights = cell_weights(p, "cell.", 4 if add_read else 8)
        h, c = f, torch.zeros_like(f)
        for _ in range(3):
            r = F.scaled_dot_product_attention(h, g, g, scale=1)
            x, state = (f, h + r) if add_read else (torch.cat([f, r], 1), h)
            h, c = torch.lstm_cell(x, (state, c), *weights)
            h = h + f
        return h

    def theirs(p, query, support):
        return torch.stack([one_task(p, f, g) for f, g in zip(query, support, strict=True)])

    pair = rng.standard_normal((2, 3, 4)), rng.standard_normal((2, 5, 4))
    agree(layers.AttLSTM(4, rng, add_read=add_read), theirs, *pair)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(Adam, torch.optim.Adam), (SGD, lambda p, lr: torch.optim.SGD(p, lr, momentum=0.9))],
)
def test_optimisers_with_clipping(ours, theirs, rng):
    parameters = list(layers.Linear(3, 2, rng).to(dtype=np.float64).parameters().values())
    tensors = [torch.tensor(p.value, requires_grad=True) for p in parameters]
    optimiser, peer = ours(parameters), theirs(tensors, lr=0.1)
    for size in 0.1, 5, 0.2, 3:
        for parameter, tensor in zip(parameters, tensors, strict=True):
            parameter.grad += size * rng.standard_normal(tensor.shape)
            tensor.grad = torch.tensor(parameter.grad)
        optimiser.clip(1)
        optimiser.step(0.1)
        torch.nn.utils.clip_grad_norm_(tensors, 1)  # which adds 1e-6 to the norm
        peer.step()
    for parameter, tensor in zip(parameters, tensors, strict=True):
        np.testing.assert_allclose(parameter.value, tensor.detach().numpy(), atol=1e-6)
