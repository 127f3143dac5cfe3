"""What changes in the course of a run. Steps count from 0."""

import math

from tinymatch.recipes.config import OptimiserConfig


def learning_rate(settings: OptimiserConfig, step: int, steps: int) -> float:
    """A linear climb, times half a cosine or three tenfold drops from the middle of the run."""
    climb = min(1.0, (step + 1) / max(settings.warmup * steps, 1))
    fall = 1.0
    if settings.schedule == "cosine":
        fall = (1 + math.cos(math.pi * step / steps)) / 2
    elif settings.schedule == "drops":
        fall = 0.1 ** sum(step >= round(steps * (0.5 + k * settings.drop_gap)) for k in range(3))
    return settings.rate * climb * fall


def cotraining_chance(step: int, steps: int) -> float:
    """0.9^⌊20 t / T⌋: the easy task of plain classification fades as the episodes take over."""
    return 0.9 ** (20 * step // steps)
