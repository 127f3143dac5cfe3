"""Generated handwriting, laid out like Omniglot, so that a first run needs no download."""

from collections.abc import Iterable

import numpy as np

from data_tools import strokes
from data_tools.cache import cached
from data_tools.episodes import Array, check_at_least
from data_tools.errors import DataError
from data_tools.split import Dataset, Split

ALPHABET = 25  # characters
DRAWINGS = 20  # of each character
TRAIN, VAL, TEST = 600, 100, 150  # characters, in whole alphabets
CHARACTERS = TRAIN + VAL + TEST
LARGEST_SIZE = 256


def draw_glyphs(characters: Iterable[int], size: int = 105, seed: int = 0) -> Array:
    """The data set's own drawings at any size: uint8 (characters, 20, size, size, 1), ink = 255.

    Characters are numbered from 0: train's classes, then val's from 600 and test's from 700.
    Character c is in alphabet c // 25.
    """
    _check_settings(size, seed)
    chosen = list(characters)
    images = np.empty((len(chosen), DRAWINGS, size, size, 1), dtype=np.uint8)
    alphabets: dict[int, list[Array]] = {}
    for row, character in zip(images, chosen, strict=True):
        check_at_least(0, character=character)
        alphabet, letter = divmod(character, ALPHABET)
        if alphabet not in alphabets:
            rng = np.random.default_rng([seed, 1, alphabet])
            alphabets[alphabet] = strokes.invent_alphabet(rng, ALPHABET)
        rng = np.random.default_rng([seed, 2, character])
        drawings = strokes.write_by_hand(rng, alphabets[alphabet][letter], DRAWINGS)
        row[:] = strokes.render(drawings, size, pens=rng.uniform(0.027, 0.042, DRAWINGS))
    return images


def load_glyphs(size: int = 28, seed: int = 0) -> Dataset[Split]:
    """600 / 100 / 150 invented characters, 20 drawings each. Groups are alphabets."""
    _check_settings(size, seed)
    images = cached(
        f"glyphs-{size}-{seed}",
        [],
        lambda: {"images": draw_glyphs(range(CHARACTERS), size, seed)},
    )["images"]
    labels = np.repeat(np.arange(CHARACTERS), DRAWINGS)
    names = [f"alphabet{c // ALPHABET:02}/character{c:03}" for c in range(CHARACTERS)]
    whole = Split(images.reshape(-1, size, size, 1), labels, labels // ALPHABET, names=names)
    train, val, test = map(whole.select, np.split(np.arange(CHARACTERS), [TRAIN, TRAIN + VAL]))
    return Dataset(train, val, test, name="glyphs")


def _check_settings(size: int, seed: int) -> None:
    check_at_least(1, size=size)
    check_at_least(0, seed=seed)
    if size > LARGEST_SIZE:
        raise DataError(f"Glyphs are drawn at up to {LARGEST_SIZE} pixels, not {size}.")
