"""What the notebooks import beside the library: claims, progress, markers and drawing chores."""

import warnings

# Pooch, which finds the data cache, imports a tqdm that asks for widgets which we never show.
warnings.filterwarnings("ignore", "IProgress not found")

from .claims import claim  # noqa: E402
from .machine import IN_BROWSER, sized  # noqa: E402
from .waiting import progress  # noqa: E402

__all__ = ["IN_BROWSER", "claim", "progress", "sized"]
