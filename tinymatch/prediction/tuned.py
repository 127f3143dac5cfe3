"""What was chosen for each encoder on validation classes, by `python -m benchmarks.heads`."""

from dataclasses import dataclass

SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


@dataclass(frozen=True)
class Tuning:
    head: str  # for an encoder that has none of its own
    temperatures: dict[str, float]  # of each head
    penalty: float  # ridge's λ
    # With one example a class, the familiarities that `SHARES` of true members fall below.
    thresholds: tuple[float, ...] = ()


TUNED = {
    "bundled": Tuning(
        head="attention",
        temperatures={"attention": 0.019599, "prototypes": 0.016, "ridge": 0.026},
        penalty=1.0,
        thresholds=(0.771, 0.792, 0.825, 0.851, 0.878, 0.918),
    ),
    "photographs": Tuning(
        head="ridge",
        temperatures={"attention": 0.046, "prototypes": 0.046, "ridge": 0.046},
        penalty=0.3,
        thresholds=(0.165, 0.186, 0.219, 0.253, 0.295, 0.386),
    ),
    "vectors": Tuning(  # for any other encoder: the best for those two together
        head="ridge",
        temperatures={"attention": 0.041, "prototypes": 0.036, "ridge": 0.046},
        penalty=0.3,
    ),
}
