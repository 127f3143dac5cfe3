"""From a config to its model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_tools import Dataset, Split
from tinymatch import layers
from tinymatch.errors import TinymatchError
from tinymatch.layers import AttLSTM, BiLSTM, Buffer, Layer, Linear, Scale, Sequential
from tinymatch.models import (
    Conv4,
    FewShotModel,
    Head,
    Maml,
    Matching,
    Model,
    Prototypes,
    Relation,
    ResNet12,
    Ridge,
    TaskNetwork,
    VisionTransformer,
    WordEncoder,
)
from tinymatch.recipes.config import Config, ModelConfig

# Cosines lie in [−1, 1] and need a large α. The other metrics grow with the embeddings.
STARTING_SCALE = {"cosine": 20, "one_sided_cosine": 2, "euclidean": 2, "squared_euclidean": 0.1}


@dataclass(frozen=True)
class Inputs:
    """All that a model's shape needs to know about its data."""

    shape: tuple[int, ...]  # of one item
    classes: int = 0  # training classes, for co-training
    tokens: int = 0  # the number of token ids, if the items are made of them

    @classmethod
    def of(cls, dataset: Dataset[Any]) -> "Inputs":
        items = dataset.train.items
        classes = len(dataset.train.names) if isinstance(dataset.train, Split) else 0
        tokens = 0
        if items.dtype == np.int32:
            sources = dataset.train, dataset.val, dataset.test
            tokens = len(dataset.vocabulary) or 1 + max(int(s.items.max()) for s in sources)
        return cls(items.shape[1:], classes, tokens)


def build_model(config: Config, dataset: Dataset[Any] | Inputs) -> Model:
    """An untrained model for this data, with weights drawn from the config's seed."""
    inputs = dataset if isinstance(dataset, Inputs) else Inputs.of(dataset)
    settings, rng = config.model, np.random.default_rng(config.run.seed)
    encoder, d = _encoder(settings, inputs, rng)
    if config.data.crop and settings.encoder != "resnet12":
        raise TinymatchError(
            f"The {settings.encoder} encoder suits one size of image, so it cannot train on crops "
            "and be tested on whole images. Use --encoder resnet12, or --set data.crop=0."
        )
    has_context = settings.support_context or settings.query_context
    if has_context and settings.head in ("ridge", "maml"):
        raise TinymatchError(f"FCE is no part of {settings.head}. Leave out --fce.")
    if settings.head == "maml":
        if settings.conditioning:
            raise TinymatchError("MAML adapts its own encoder. Use --set model.conditioning=false.")
        model: Model = Maml(
            encoder,
            d,
            settings.inner_steps,
            settings.inner_rate,
            settings.first_order,
            settings.inner_way,
        )
    else:
        model = FewShotModel(encoder, _head(settings, d, rng))
    if settings.conditioning:
        if not isinstance(encoder, Conv4 | ResNet12):
            raise TinymatchError(
                f"Task conditioning acts on convolutions, and the {settings.encoder} encoder has "
                "none. Use conv4 or resnet12, or --set model.conditioning=false."
            )
        model.task_network = TaskNetwork(d, encoder.film_widths, rng, settings.gain_penalty)
    if settings.cotraining or config.episode.pretrain_steps:
        if not inputs.classes:
            raise TinymatchError(
                "Co-training and pre-training need fixed classes, and this data set has none. "
                "Use --set model.cotraining=false --set episode.pretrain_steps=0."
            )
        classes = inputs.classes * (4 if config.episode.auxiliary_turns else 1)
        alpha = settings.classifier_scale
        model.classifier = (
            layers.CosineClassifier(d, classes, rng, alpha) if alpha else Linear(d, classes, rng)
        )
    return model


def _encoder(settings: ModelConfig, inputs: Inputs, rng: np.random.Generator) -> tuple[Layer, int]:
    """The encoder, and the width d of its embeddings."""
    shape, width = inputs.shape, settings.width
    if inputs.tokens:
        kind, suitable = "token ids", ["words"]
    elif len(shape) == 3:
        kind, suitable = "images", ["conv4", "resnet12", "vit", "linear"]
    else:
        kind, suitable = "vectors", ["linear"]
    if settings.encoder not in suitable:
        raise TinymatchError(
            f"The {settings.encoder} encoder cannot read {kind}. "
            f"Use --encoder {' or '.join(suitable)}."
        )

    if settings.encoder == "words":
        return WordEncoder(inputs.tokens, shape[0], width, rng), width
    if settings.encoder == "linear":
        return Sequential(layers.flatten, Linear(math.prod(shape), width, rng)), width
    if settings.encoder == "resnet12":
        return ResNet12(shape[2], rng, width, settings.conditioning), 8 * width
    if settings.encoder == "vit":
        patch, heads = settings.patch or _patch_for(*shape[:2]), settings.attention_heads
        return VisionTransformer(shape, rng, patch, width, settings.depth, heads), width
    if min(shape[:2]) < 16:
        raise TinymatchError(
            f"Conv-4 halves an image four times, so it needs 16 pixels a side or more, not "
            f"{shape[0]}×{shape[1]}. Use larger images, or --encoder resnet12 or linear."
        )
    encoder = Conv4(
        shape[2], rng, width, settings.last_relu, settings.conditioning, settings.growth
    )
    return encoder, encoder.film_widths[-1] * (shape[0] // 16) * (shape[1] // 16)


def _patch_for(height: int, width: int) -> int:
    """The side nearest to a quarter of the image's that tiles it, within a factor of two."""
    quarter = max(1, min(height, width) // 4)
    tiles = [p for p in range(-(-quarter // 2), 2 * quarter + 1) if height % p == width % p == 0]
    return min(tiles, key=lambda p: abs(p - quarter), default=quarter)


def _head(settings: ModelConfig, d: int, rng: np.random.Generator) -> Head:
    if settings.head == "ridge":
        return Ridge(settings.ridge_penalty, settings.scale or 50, settings.learn_scale)
    if settings.head == "relation":
        head: Matching = Relation(d, rng, settings.relation_width)
    else:
        head = (Matching if settings.head == "matching" else Prototypes)(
            getattr(layers, settings.metric),
            Scale(settings.scale or STARTING_SCALE[settings.metric], settings.learn_scale),
        )
    if settings.support_context:
        head.support_context = BiLSTM(d, rng, settings.concatenate)
    if settings.query_context:
        head.query_context = AttLSTM(d, rng, settings.read_steps, settings.add_read)
    return head


def is_described_by(model: Model, config: Config, inputs: Inputs) -> bool:
    """Would `build_model` give this very model, but for the values of its arrays?"""
    try:
        return bool(_outline(model) == _outline(build_model(config, inputs)))
    except TinymatchError:
        return False


def _outline(node: object) -> Any:
    if isinstance(node, Buffer):
        return type(node), node.value.shape
    if isinstance(node, Layer):
        return type(node), {name: _outline(child) for name, child in vars(node).items()}
    if isinstance(node, list | tuple):
        return [_outline(child) for child in node]
    return node if node is None or isinstance(node, int | float | str) else id(node)
