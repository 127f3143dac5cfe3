"""One built site and one Chromium for all these tests, which skip where either cannot be had.

TINYMATCH_PYODIDE names a copy of Pyodide to build with (see pyodide_copy.py), or TINYMATCH_SITE a
site that is already built.
"""

import os
from pathlib import Path

import pytest

from website import SiteError
from website.build import build
from website.serve import serving


@pytest.fixture(scope="package")
def browser():
    if not os.environ.keys() & {"TINYMATCH_PYODIDE", "TINYMATCH_SITE"}:
        pytest.skip("no copy of Pyodide: point TINYMATCH_PYODIDE at one (see docs/site.md)")
    chromium = pytest.importorskip("website.chromium", reason="playwright is not installed")
    try:
        chromium.executable()
    except SiteError as error:
        pytest.skip(str(error))
    with chromium.launched() as browser:
        yield browser


@pytest.fixture(scope="package")
def built(browser, tmp_path_factory):
    if ready := os.environ.get("TINYMATCH_SITE"):
        return Path(ready)
    folder = tmp_path_factory.mktemp("site")
    build(folder, Path(os.environ["TINYMATCH_PYODIDE"]))
    return folder


@pytest.fixture(scope="package")
def site(built):
    """The site's address, which has a sub-path, as on GitHub Pages."""
    with serving(built, prefix="some/where") as address:
        yield address
