"""Markers for lesson 13."""

import numpy as np

from tinymatch import layers
from tinymatch.backend import Array

from ..marking import Answer, Wrong, marker, normal

ALIBIS = {
    "split": "Its splits share no drawing. Which of the tests does it fail?",
    "deal": "It scores at chance on noise, and the outside exam deals its own episodes.",
    "make_encoder": "Embed a drawing alone and in a batch. Do the two embeddings differ?",
    "embed": "That was case F. But here, embed a drawing alone and in a batch. Do they differ?",
    "compare": "Score one embedding alone and among others. Do its scores differ?",
    "criterion": "Its loss curve is the healthy one, and answering a query needs no loss.",
    "prepare": "It passes the test of parity.",
}


@marker
def culprit(answer: Answer) -> str:
    name = answer()
    if name == "vote":
        return (
            "Its softmax runs down the queries, and not along the support items. So the queries "
            "compete for each class, which goes unpunished while the test has exactly one of each. "
            "Now see: reveal(unsolved)"
        )
    if name in ("loss", "predictor", "product"):
        raise Wrong(f"`{name}` only calls other methods. Follow a query through them, one by one.")
    if not isinstance(name, str) or name not in ALIBIS:
        raise Wrong(f"Return one of these names: {', '.join([*ALIBIS, 'vote'])}.")
    raise Wrong(ALIBIS[name])


@marker
def count_twins(answer: Answer) -> str:
    training, fresh = (np.uint8(255) * (x > 0) for x in normal((9, 6, 6, 1), (5, 6, 6, 1)))
    turned = [np.rot90(training[k], k) for k in (1, 2, 3)]
    trials = {
        "no twins at all": [],
        "two exact copies": [training[8], training[2]],
        "three turned copies, by one, two and three quarter turns": turned,
        "one mirrored copy": [training[4, :, ::-1]],
        "three copies that are both turned and mirrored": [image[:, ::-1] for image in turned],
        "two copies of the same training image": [training[0], np.rot90(training[0])],
    }
    # The same pixels in another arrangement are another image.
    fresh[0] = np.roll(training[0], 1, axis=0)
    for name, twins in trials.items():
        said = answer(training.copy(), np.stack([*fresh, *twins]))
        if not isinstance(said, int | np.integer):
            raise Wrong("Return a whole number: how many of the test images have a twin.")
        if said != len(twins):
            raise Wrong(f"For a test set with {name}, you counted {said}.")
    return "A copy that has been resized or saved as a JPEG would still slip by. Split first."


def _read(scores: Array, support: Array) -> Array:
    return layers.softmax(scores)[0] @ support


@marker
def is_sound(answer: Answer) -> str:
    reads: dict[str, Answer] = {
        "takes its softmax over the queries": lambda h, G: layers.softmax(G @ h.T)[0].T @ G,
        "takes its softmax over the features": lambda h, G: layers.softmax(h @ G.T @ G)[0],
        "forgets to divide by the sum": lambda h, G: np.exp(h @ G.T - (h @ G.T).max()) @ G,
        "ignores h, and returns the mean item": lambda h, G: _read(0 * h @ G.T, G),
        "attends to the worst match": lambda h, G: _read(-h @ G.T, G),
    }
    sound: dict[str, Answer] = {
        "the library's read": lambda h, G: layers.read(h[None], G[None])[0][0],
        "a read that divides its scores by √d": lambda h, G: _read(h @ G.T / h.shape[1] ** 0.5, G),
    }
    for name, read in (sound | reads).items():
        said = answer(read)
        if not isinstance(said, bool | np.bool_):
            raise Wrong("Return True or False.")
        if name in sound and not said:
            raise Wrong(f"You refused {name}, which is sound. Is your test true of every read?")
        if name in reads and said:
            raise Wrong(f"You passed a read that {name}. On which input must it go wrong?")
    return "With a matching backward pass, each of those five would pass a gradient check."
