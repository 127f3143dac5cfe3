"""The gradient checker. Start with checker."""

from tinymatch.checking.checker import check_gradients
from tinymatch.checking.report import TOLERANCE, Report, TensorCheck

__all__ = ["TOLERANCE", "Report", "TensorCheck", "check_gradients"]
