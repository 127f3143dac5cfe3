"""The classifier, its answers and its sheet. Start with classifier."""

from tinymatch.prediction.classifier import Classifier
from tinymatch.prediction.estimate import Estimate
from tinymatch.prediction.method import HEADS
from tinymatch.prediction.strangers import Rejection
from tinymatch.prediction.support import Match
from tinymatch.prediction.tuned import TUNED

__all__ = ["HEADS", "TUNED", "Classifier", "Estimate", "Match", "Rejection"]
