"""What the notebooks import beside the library: claims, progress, markers and drawing chores."""

import warnings

from .claims import claim
from .machine import IN_BROWSER, sized
from .waiting import progress

__all__ = ["IN_BROWSER", "claim", "progress", "sized"]

# Pooch, which finds the data cache, imports a tqdm that asks for widgets which we never show.
warnings.filterwarnings("ignore", "IProgress not found")
