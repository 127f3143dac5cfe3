"""Starting a run from the weights of another."""

from dataclasses import replace
from typing import Any

from data_tools import Dataset
from tinymatch.errors import TinymatchError
from tinymatch.layers import Parameter
from tinymatch.models import FewShotModel
from tinymatch.training.building import Inputs
from tinymatch.training.checkpoints import Checkpoint
from tinymatch.training.config import Config

# What must stay as it was for a trained encoder to be of use.
INHERITED = (
    *("data.size", "data.preprocessing", "data.window"),
    *("model.encoder", "model.width", "model.last_relu"),
)


def inherit(config: Config, checkpoint: str) -> Config:
    """The config, set to start from a checkpoint: with its encoder and its form of input."""
    saved = Checkpoint.load(checkpoint).config.flat()
    return config.replace(init=checkpoint, **{name: saved[name] for name in INHERITED})


def start_from(path: str, model: FewShotModel, dataset: Dataset[Any]) -> None:
    """Load the whole encoder, and whatever else of the checkpoint means the same in this model."""
    checkpoint = Checkpoint.load(path)
    inputs, trained_on = Inputs.of(dataset), checkpoint.inputs.shape
    if len(inputs.shape) == 3 and inputs.shape[2:] == trained_on[2:]:
        inputs = replace(inputs, shape=trained_on)  # a filter suits an image of any size
    checkpoint.check_suits(inputs, dataset.vocabulary)
    saved, arrays = checkpoint.weights, model.arrays()
    fresh = ["classifier."]  # its rows stood for other classes
    metric = getattr(model.head.similarity, "__name__", None)
    if (
        not isinstance(model.head.scale.log_alpha, Parameter)
        or metric != checkpoint.config.model.metric
    ):
        fresh.append("head.scale.")

    for name, array in arrays.items():
        # A newly conditioned encoder starts out plain, and so do its statistics.
        source = saved.get(name, saved.get(name.replace("conditioned_norm", "norm")))
        if source is not None and source.shape == array.shape:
            if not name.startswith(tuple(fresh)):
                arrays[name] = source
        elif name.startswith("encoder."):
            raise TinymatchError(
                f"The encoder in {path} is not this model's: it has no {name} of shape "
                f"{array.shape}. Leave the encoder and its width as the checkpoint has them."
            )
    model.load_arrays(arrays)
