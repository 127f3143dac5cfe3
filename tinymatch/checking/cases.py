"""The rows of `python -m tinymatch.gradcheck`: every layer and variant, and whole models."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from data_tools import Episode
from tinymatch import fast, layers, models
from tinymatch.backend import Array
from tinymatch.checking.checker import check_gradients
from tinymatch.checking.report import Report
from tinymatch.layers import Layer
from tinymatch.models.resnet import ResidualBlock
from tinymatch.models.task_network import FilmGenerator
from tinymatch.recipes import build_model, preset
from tinymatch.recipes.building import Inputs

Case = tuple[str, Callable[[], Report]]

LABELS = np.array([[0, 2, 1, 0, 2], [1, 1, 0, 2, 1]])  # two tasks, with classes of unequal size


def all_cases(seed: int = 0) -> dict[str, Callable[[], Report]]:
    groups = _basic, _recurrent, _matching, _encoders, _transformer, _whole_models
    return {name: run for group in groups for name, run in group(np.random.default_rng(seed))}


def unsettled(layer: Layer, rng: np.random.Generator) -> Layer:
    """Move a layer off its starting values. Zeros and ones hide mistakes. For example, while
    γ0 = 0 the whole task network has a gradient of zero, so a missing backward pass is right."""
    for buffer in layer.state().values():
        buffer.value += rng.uniform(-0.3, 0.3, buffer.value.shape).astype(buffer.value.dtype)
    return layer


def _case(name: str, forward: Any, *inputs: Any, **options: Any) -> Case:
    return name, partial(check_gradients, forward, *inputs, **options)


def _normal(rng: np.random.Generator) -> Callable[..., Array]:
    return lambda *shape: rng.standard_normal(shape)


def _basic(rng: np.random.Generator) -> Iterator[Case]:
    x, new = _normal(rng), partial(unsettled, rng=rng)
    yield _case("linear", new(layers.Linear(4, 3, rng)), x(5, 4))
    yield _case("cosine_classifier", new(layers.CosineClassifier(4, 3, rng, alpha=2)), x(5, 4))
    for function in layers.relu, layers.sigmoid, layers.tanh, layers.swish, layers.flatten:
        yield _case(function.__name__, function, x(3, 2, 4))
    chain = layers.Sequential(layers.Linear(4, 3, rng), layers.tanh, layers.Linear(3, 2, rng))
    yield _case("sequential", new(chain), x(5, 4))
    yield _case("im2col", layers.im2col, x(2, 3, 4, 2), 3)
    yield _case("conv", layers.Conv(2, 3, rng), x(2, 4, 5, 2))
    yield _case("conv/1x1", layers.Conv(2, 3, rng, kernel=1), x(2, 4, 5, 2))
    yield _case("max_pool", layers.max_pool, x(2, 5, 4, 2))
    yield _case("max_pool/ceil", layers.max_pool, x(2, 5, 3, 2), ceil=True)
    yield _case("global_average_pool", layers.global_average_pool, x(2, 3, 4, 2))
    yield _case("batchnorm/training", new(layers.BatchNorm(3)), x(4, 2, 2, 3), training=True)
    yield _case("batchnorm/evaluation", new(layers.BatchNorm(3)), x(4, 2, 2, 3))
    yield _case("film", layers.Film(x(2, 3), x(2, 3)), x(4, 2, 2, 3))
    yield _case("embedding", layers.Embedding(3, 4, rng), LABELS)
    yield _case("position_sum", new(layers.PositionSum(3, 4)), x(2, 3, 4))
    yield _case("dropout", layers.Dropout(0.4, rng), x(5, 4), training=True)


def _recurrent(rng: np.random.Generator) -> Iterator[Case]:
    x = _normal(rng)
    yield _case("lstm/gates", layers.lstm_gates, x(2, 12), x(2, 3))
    yield _case("lstm/cell", layers.LSTMCell(4, 3, rng), x(2, 4), x(2, 3), x(2, 3))
    yield _case("lstm/sequence", layers.LSTM(4, 3, rng), x(2, 5, 4))
    yield _case("bilstm", layers.BiLSTM(3, rng), x(2, 4, 3))
    yield _case("bilstm/concatenate", layers.BiLSTM(5, rng, concatenate=True), x(2, 4, 5))
    pair = x(2, 2, 3), x(2, 4, 3)
    yield _case("attlstm/read", layers.read, *pair)
    yield _case("attlstm", layers.AttLSTM(3, rng), *pair)
    yield _case("attlstm/add_read", layers.AttLSTM(3, rng, add_read=True), *pair)
    for steps in 0, 1, 5:
        yield _case(f"attlstm/{steps}_steps", layers.AttLSTM(3, rng, steps), *pair)


def _matching(rng: np.random.Generator) -> Iterator[Case]:
    x, labels = _normal(rng), layers.one_hot(LABELS, 3)
    pair = x(2, 3, 4), x(2, 5, 4)
    for function in layers.normalise, layers.softmax, layers.logsumexp:
        yield _case(function.__name__, function, x(2, 3, 4))
    for name in "dot", "cosine", "one_sided_cosine", "euclidean", "squared_euclidean":
        yield _case(name, getattr(layers, name), *pair)
    yield _case("scale", layers.Scale(3), x(2, 3))
    yield _case("scale/fixed", layers.Scale(3, learned=False), x(2, 3))
    yield _case("attend", layers.attend, x(2, 3, 5), labels)
    yield _case("attention_loss", layers.attention_loss, x(2, 3, 5), labels.swapaxes(1, 2))
    yield _case("class_means", layers.class_means, pair[1], labels)
    yield _case("task_embedding", models.task_embedding, pair[1], labels)
    yield _case("film_generator", unsettled(FilmGenerator(4, 3, rng), rng), x(2, 4))
    yield _case("head/matching", models.Matching(), *pair, labels)
    yield _case("head/prototypes", models.Prototypes(layers.euclidean), *pair, labels)
    yield _case("solve", layers.solve, x(2, 3, 3) + 3 * np.eye(3), x(2, 3, 2))
    yield _case("head/ridge", models.Ridge(), *pair, labels)
    yield _case("head/relation", unsettled(models.Relation(4, rng, hidden=5), rng), *pair, labels)
    gamma, beta = layers.Parameter(x(3)), layers.Parameter(x(3))
    yield _case("support_norm", layers.SupportNorm(gamma, beta, size=2), x(4, 2, 2, 3))


def _encoders(rng: np.random.Generator) -> Iterator[Case]:
    x, new = _normal(rng), partial(unsettled, rng=rng)
    few = {"elements": 1, "directions": 2}
    conv4, images = new(models.Conv4(2, rng, width=3)), x(4, 17, 16, 2)
    block = new(ResidualBlock(2, 3, rng))
    for engine, on in ("", _itself), ("fast/", partial(fast.accelerate, input_gradient=True)):
        yield _case(f"{engine}conv4/training", on(conv4), images, training=True, **few)
        yield _case(f"{engine}conv4/evaluation", on(conv4), images, **few)
        yield _case(f"{engine}residual_block", on(block), x(3, 5, 4, 2), training=True, **few)
    resnet = fast.accelerate(new(models.ResNet12(2, rng, width=1)), input_gradient=True)
    yield _case("fast/resnet12", resnet, x(3, 9, 10, 2), training=True, **few)
    yield _case("fast/conv", fast.accelerate(layers.Conv(16, 8, rng)), x(2, 9, 7, 16))
    yield _case("fast/bilstm", fast.accelerate(new(layers.BiLSTM(4, rng))), x(2, 3, 4))


def _transformer(rng: np.random.Generator) -> Iterator[Case]:
    x, new = _normal(rng), partial(unsettled, rng=rng)
    tokens, images = x(2, 3, 4), x(2, 4, 6, 2)
    yield _case("gelu", layers.gelu, tokens)
    yield _case("layernorm", new(layers.LayerNorm(4)), tokens)
    yield _case("layerscale", new(layers.LayerScale(4)), tokens)
    yield _case("token_linear", new(layers.TokenLinear(4, 3, rng)), tokens)
    yield _case("scaled_attention", layers.scaled_attention, tokens, x(2, 5, 4), x(2, 5, 3))
    yield _case("self_attention", new(layers.SelfAttention(4, 2, rng)), tokens)
    yield _case("cut_patches", layers.cut_patches, images, 2)
    yield _case("patch_embedding", new(layers.PatchEmbedding((4, 6, 2), 2, 3, rng)), images)
    few = {"elements": 1, "directions": 2}
    yield _case("transformer_block", new(models.TransformerBlock(4, 2, rng)), tokens, **few)
    vit = models.VisionTransformer((4, 6, 2), rng, patch=2, width=4, depth=2, heads=2)
    yield _case("vit", new(vit), images, **few)


def _itself(layer: Layer) -> Layer:
    return layer


def _whole_models(rng: np.random.Generator) -> Iterator[Case]:
    def whole(
        shape: tuple[int, ...] = (16, 16, 1), tokens: int = 0, **settings: Any
    ) -> tuple[Any, Episode]:
        settings = {"width": 3, "scale": 2, "last_relu": False} | settings
        config = preset(**settings)
        model = build_model(config, Inputs(shape, classes=4, tokens=tokens))
        unsettled(model, rng)
        draw: Callable[..., Array] = partial(rng.integers, 0, tokens) if tokens else rng.random
        labels = np.array([[0, 1, 0], [1, 1, 0]])
        return model, Episode(
            draw((2, 3, *shape)), labels, draw((2, 1, *shape)), np.array([[1], [0]]), 2
        )

    few = {"elements": 1, "directions": 1}
    tadam: dict[str, Any] = {"model": "tadam", "cotraining": False, "metric": "cosine"}
    variants: dict[str, dict[str, Any]] = {
        "matching": {},
        "matching_fce": {"fce": True},
        "matching_variants": {
            "fce": True, "concatenate": True, "add_read": True, "metric": "one_sided_cosine"
        },
        "prototypical": {"model": "prototypical"},
        "tadam_conv4": tadam,
        "tadam_resnet12": tadam | {
            "encoder": "resnet12", "metric": "euclidean", "width": 2, "shape": (9, 9, 2)
        },
        "words_fce": {"encoder": "words", "fce": True, "shape": (4,), "tokens": 6},
    }  # fmt: skip
    for name, settings in variants.items():
        model, episode = whole(**settings)
        yield _case(f"model/{name}", model.loss, episode, **few)

    model, episode = whole(**tadam)
    yield _case("fast/model/tadam_conv4", fast.accelerate(model).loss, episode, **few)
    model, episode = whole()
    yield _case("model/all_pairs", models.all_pairs_loss, model, episode, layer=model, **few)
    classifier = layers.Linear(3, 4, rng)
    chain = layers.Sequential(model.encoder, classifier)
    loss = partial(models.classification_loss, model.encoder, classifier, episode.support[0])
    yield _case("model/cotraining", loss, np.array([0, 3, 1]), layer=chain, **few)
    for name in "ridge", "relation", "maml":
        model, episode = whole(model=name, inner_steps=3, inner_rate=0.1, relation_width=4)
        yield _case(f"model/{name}", model.loss, episode, **few)
