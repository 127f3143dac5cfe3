"""Settings, presets, and the model and data that they describe. Start with config."""

from tinymatch.recipes.building import Inputs, build_model
from tinymatch.recipes.config import Config
from tinymatch.recipes.datasets import load_dataset
from tinymatch.recipes.presets import preset

__all__ = ["Config", "Inputs", "build_model", "load_dataset", "preset"]
