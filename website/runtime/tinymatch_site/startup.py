"""JupyterLite's kernel runs this before the first cell, as its PYTHONSTARTUP."""

import tinymatch_site.blas

tinymatch_site.blas.install()
del tinymatch_site
