"""Markers for lesson 15."""

import itertools

import numpy as np

from data_tools import augment

from ..marking import Answer, Wrong, close, expect, marker, normal, without

FACTORISATIONS = "svd", "eig", "eigh", "polar", "sqrtm", "qr", "cholesky", "inv", "pinv", "solve"


@marker
def leaky_variance(answer: Answer) -> str:
    for inputs, slope in (100, 0.0), (64, 1.0), (300, 0.2), (9, 0.5):
        variance = answer(inputs, slope)
        if variance is None or np.ndim(variance):
            raise Wrong("Return one number, the variance.")
        growth = inputs * variance * (1 + slope**2) / 2
        if not close(growth, 1.0):
            raise Wrong(
                f"With {inputs} inputs and a slope of {slope}, each layer would multiply the mean "
                f"square by {growth:.3f}, not 1. Half of the values pass as they are. What happens "
                "to the square of each of the others?"
            )
    return "A slope of 0 gives the ReLU's 2 / p, and a slope of 1 the 1 / p of a plain Linear."


@marker
def shifted(answer: Answer) -> str:
    images = np.random.default_rng(0).uniform(1, 2, (400, 6, 7, 1))
    for most in 1, 2:
        given, rng = images.copy(), np.random.default_rng(1)
        with without(augment):
            got, again = answer(given, rng, most), answer(given, rng, most)
        if np.shape(got) != images.shape:
            raise Wrong(f"The result has shape {np.shape(got)}, and should have {images.shape}.")
        if not close(given, images):
            raise Wrong("You changed the images that you were given. Make new ones.")

        padded = np.pad(images, [(0, 0), (most, most), (most, most), (0, 0)])
        moves = itertools.product(range(2 * most + 1), repeat=2)
        fits = np.array(
            [np.isclose(got, padded[:, i : i + 6, j : j + 7]).all(axis=(1, 2, 3)) for i, j in moves]
        )  # (moves, images)
        if not fits.any(axis=0).all():
            raise Wrong(
                f"Some image is not its original, moved by up to {most} with zeros in the gap. "
                "What leaves at one edge must not come back at the other."
            )
        if (used := fits.any(axis=1).sum()) < len(fits):
            raise Wrong(
                f"With most = {most} there are {len(fits)} moves, and 400 images got only {used} "
                "of them. Each image needs two draws of its own, from −most to most inclusive."
            )
        if close(got, again):
            raise Wrong("A second call gave the same moves. Draw them from the `rng` given.")
    return "Each drawing is now 25 drawings, and none of them has to be stored."


@marker
def exactly_even(answer: Answer) -> str:
    a, b = normal((7, 4), (5, 9))
    uneven = a * [1, 0.1, 0.01, 0.001]
    cases = {"a random G": a, "a large G": 1000 * b, "a tiny G": b / 1000, "an uneven G": uneven}
    hint = "Scale G first, so that no σ is above 1. A small σ grows only 1.5 times in a round."
    for name, G in cases.items():
        U, _, VT = np.linalg.svd(G, full_matrices=False)
        with np.errstate(all="ignore"), without(*FACTORISATIONS, because="Use products alone."):
            got = answer(G.copy())
        expect(got, U @ VT, f"For {name}, the result", hint)
    return "It takes some 25 rounds to be exact on the last matrix, where Muon can afford five."
