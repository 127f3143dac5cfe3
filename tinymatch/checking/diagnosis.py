"""Once a gradient has failed: where is it wrong, and what kind of slip would explain it?"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from tinymatch.backend import Array
from tinymatch.checking.differences import Slopes, relative_error


def worst_element(gradient: Array, slopes: Slopes, directions: Array, numerical: Array) -> str:
    """Name a wrong element: take the worst direction, and keep halving it towards the error."""
    flat = gradient.ravel()
    direction = directions[np.abs(directions @ flat - numerical).argmax()]
    suspects = np.flatnonzero(direction)

    def only(elements: Array, values: Array) -> Array:
        part = np.zeros(flat.size)
        part[elements] = values
        return part

    def miss(elements: Array) -> float:
        part = only(elements, direction[elements])
        return float(abs(part @ flat - slopes.along(part)))

    while len(suspects) > 1:
        suspects = max(np.array_split(suspects, 2), key=miss)
    index = [int(i) for i in np.unravel_index(suspects[0], gradient.shape)]
    return (
        f"At {index or 'its one element'} backward gives {flat[suspects[0]]:.7g}, "
        f"and finite differences give {slopes.along(only(suspects, 1)):.7g}."
    )


def likely_cause(
    gradient: Array, others: dict[str, Array], directions: Array, numerical: Array
) -> str:
    """Try the usual slips, and name the first whose undoing gives the numerical gradient."""
    if not gradient.any():
        return "It is all zeros: a path through the forward pass has no backward."
    for cause, mended in _slips(gradient, others, directions, numerical):
        if numerical.any() and relative_error(directions @ mended.ravel(), numerical, 0) < 1e-5:
            return cause
    return ""


def _slips(
    gradient: Array, others: dict[str, Array], directions: Array, numerical: Array
) -> Iterator[tuple[str, Array]]:
    rounded = np.array_equal(gradient, gradient.astype(np.float32))
    if rounded:
        yield "It is nearly right, but has been through float32. Keep the dtype.", gradient
    yield "The sign is wrong.", -gradient
    for name, other in others.items():
        if other.shape == gradient.shape:
            yield f"The gradient given for {name} belongs here: they are out of order.", other
    if gradient.ndim >= 2:
        transposed = "It is transposed."
        yield transposed, gradient.T
        yield transposed, gradient.reshape(gradient.shape[::-1]).T
        for a, b in combinations(range(gradient.ndim), 2):
            yield f"It is transposed in axes {a} and {b}.", gradient.swapaxes(a, b)
    if len(numerical) > 1 and numerical.any():  # one number is always a multiple of another
        factor = (directions @ gradient.ravel()) @ numerical / (numerical @ numerical)
        if factor and abs(factor - 1) > 1e-5:
            hint = f" (1/{1 / factor:.5g})" if abs(factor) < 1 else ""
            yield (
                f"It is off by a constant factor: {factor:.5g}{hint} times the truth.",
                gradient / factor,
            )
