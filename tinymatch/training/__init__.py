"""The step, optimisers, schedules and the loop. Start with trainer."""

from tinymatch.checkpoints import Checkpoint, load_model
from tinymatch.evaluation import Score, measure_accuracy, pixel_model
from tinymatch.models.inputs import embed_items
from tinymatch.recipes import Config, build_model, load_dataset, preset
from tinymatch.training.loop import Progress, fit
from tinymatch.training.optimisers import SGD, Adam, Muon
from tinymatch.training.trainer import Trainer
from tinymatch.training.whole_run import train_and_test

# Beside its own names, those of other rooms that were released from here.
__all__ = [
    "SGD", "Adam", "Checkpoint", "Config", "Muon", "Progress", "Score", "Trainer", "build_model",
    "embed_items", "fit", "load_dataset", "load_model", "measure_accuracy", "pixel_model", "preset",
    "train_and_test",
]  # fmt: skip
