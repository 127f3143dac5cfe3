"""JupyterLite's kernel runs this before the first cell, as its PYTHONSTARTUP."""

import warnings

import tinymatch_site.blas

tinymatch_site.blas.install()
# A browser has no system locks, and no second process to lock out of a run folder.
warnings.filterwarnings("ignore", "only soft file lock is available")
del tinymatch_site, warnings
