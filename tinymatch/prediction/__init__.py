"""The classifier, its answers and its sheet. Start with classifier."""

from tinymatch.prediction.classifier import Classifier, Match

__all__ = ["Classifier", "Match"]
