"""Settings, the training loop, evaluation and checkpoints. Start with trainer."""

from tinymatch.training.building import build_model
from tinymatch.training.checkpoints import Checkpoint, load_model
from tinymatch.training.config import Config
from tinymatch.training.datasets import load_dataset
from tinymatch.training.evaluation import Score, embed_items, measure_accuracy
from tinymatch.training.experiment import pixel_model, train_and_test
from tinymatch.training.loop import Progress, fit
from tinymatch.training.optimisers import SGD, Adam, Muon
from tinymatch.training.presets import preset
from tinymatch.training.trainer import Trainer

__all__ = [
    "SGD", "Adam", "Checkpoint", "Config", "Muon", "Progress", "Score", "Trainer", "build_model",
    "embed_items", "fit", "load_dataset", "load_model", "measure_accuracy", "pixel_model", "preset",
    "train_and_test",
]  # fmt: skip
