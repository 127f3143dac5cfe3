"""A process's peak memory. It imports nothing large, so that asking does not add to the answer."""

import math
import sys
from pathlib import Path


def peak_megabytes() -> float:
    """The most that this process has ever had in RAM. Windows does not say."""
    if sys.platform == "win32":
        return math.nan
    if sys.platform == "linux":  # there, ru_maxrss starts at the parent's peak
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10
