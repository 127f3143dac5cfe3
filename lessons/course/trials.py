"""Lesson 6's loop for lessons 16 to 20, which train many small models and compare them."""

from typing import Any

from data_tools import Dataset
from tinymatch import Config, Model, Trainer, build_model

from .waiting import progress


def trained(settings: Config, data: Dataset[Any], model: Model | None = None) -> Model:
    """The model, or a new one as the settings describe, after their number of steps."""
    model = model or build_model(settings, data)
    trainer = Trainer(model, data, settings)
    for _ in progress(range(settings.run.steps), "Training"):
        trainer.step()
    return model
