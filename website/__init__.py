"""The static site: a pad to draw on, the course and the manual as pages, and JupyterLite."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILT = ROOT / "build" / "site"


class SiteError(Exception):
    """Something that whoever builds the site can mend."""
