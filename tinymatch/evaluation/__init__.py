"""Episodes in, accuracy and paired comparisons out. Start with accuracy."""

from tinymatch.evaluation.accuracy import Score, measure_accuracy, pixel_model

__all__ = ["Score", "measure_accuracy", "pixel_model"]
