"""Few-shot learning from scratch, with every backward pass written by hand."""

from tinymatch.checking import check_gradients
from tinymatch.classifier import Classifier
from tinymatch.errors import TinymatchError
from tinymatch.layers import Layer, Parameter, Sequential
from tinymatch.models import Conv4, FewShotModel, Matching, Prototypes, ResNet12
from tinymatch.training import (
    Config,
    Trainer,
    build_model,
    fit,
    load_dataset,
    load_model,
    measure_accuracy,
    pixel_model,
    preset,
    train_and_test,
)

__all__ = [
    "Classifier", "Config", "Conv4", "FewShotModel", "Layer", "Matching", "Parameter", "Prototypes",
    "ResNet12", "Sequential", "TinymatchError", "Trainer", "build_model", "check_gradients", "fit",
    "load_dataset", "load_model", "measure_accuracy", "pixel_model", "preset", "train_and_test",
]  # fmt: skip
