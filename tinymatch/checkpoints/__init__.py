"""The file format and the run folder. Start with format."""

from tinymatch.checkpoints.format import Checkpoint, load_model

__all__ = ["Checkpoint", "load_model"]
