"""The Python that the site runs in the browser, beside tinymatch itself."""
