"""Choose each encoder's head, temperatures and thresholds on validation classes.

    python -m benchmarks.heads --data data

The criterion is the log loss, averaged over `TASKS`, which rewards accuracy and calibration at
once. The last lines are the table for tinymatch/prediction/tuned.py.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from benchmarks.validation_embeddings import draws, embeddings, parsed
from data_tools.episodes import Array
from tinymatch import Classifier, load_model
from tinymatch.experiments.photographs import calibration_error
from tinymatch.models.model import scale_of
from tinymatch.prediction import HEADS
from tinymatch.prediction.method import Adapted, Method
from tinymatch.prediction.tuned import SHARES, Tuning

TASKS = ((2, 5), (5, 1), (5, 5), (10, 10), (20, 5))  # (way, shot)
TEMPERATURES = [float(f"{t:.2g}") for t in np.geomspace(0.01, 0.3, 30)]
PENALTIES = (0.03, 0.1, 0.3, 1.0)
QUERIES = 100  # of each support set


def trial(table: Array, method: Method, temperatures: list[float], sets: int) -> Array:
    """Log loss, accuracy and calibration error: (temperatures, 3, tasks)."""
    figures = np.zeros((len(temperatures), 3, len(TASKS)))
    for task, (way, shot) in enumerate(TASKS):
        scores, truth = [], []
        for draw in draws(table, way, shot, sets):
            asked = np.linspace(0, len(draw.truth) - 1, min(QUERIES, len(draw.truth))).astype(int)
            (found,) = Adapted(method, draw.support, draw.labels).examine(draw.queries[asked])
            # Attention's temperature lies inside the sum over a class's examples.
            voters = found.likeness if method.head == "attention" else found.logits
            scores.append(voters.reshape(len(asked), way, -1).astype(np.float32))
            truth.append(draw.truth[asked])
        score, label = np.concatenate(scores), np.concatenate(truth)
        for row, temperature in enumerate(temperatures):
            p = np.exp(log_softmax(score / temperature, axis=(1, 2))).sum(axis=2)
            right = p.argmax(axis=1) == label
            loss = -np.log(p[np.arange(len(p)), label] + 1e-30).mean()
            figures[row, :, task] = loss, right.mean(), calibration_error(p.max(axis=1), right)
    return figures


def choose(trials: list[dict[tuple[str, float], Array]]) -> Tuning:
    """The settings with the least mean loss in these encoders' trials."""
    losses = {key: np.mean([t[key][:, 0] for t in trials], axis=(0, 2)) for key in trials[0]}
    penalty = min(PENALTIES, key=lambda penalty: losses["ridge", penalty].min())
    curves = {head: losses[head, penalty if head == "ridge" else 0] for head in HEADS}
    temperatures = {head: TEMPERATURES[curve.argmin()] for head, curve in curves.items()}
    return Tuning(min(HEADS, key=lambda head: curves[head].min()), temperatures, penalty)


def thresholds(table: Array, sets: int) -> tuple[float, ...]:
    familiarities = [
        Classifier("vectors", head="attention").fit(d.support, d.labels).familiarity(d.queries)
        for d in draws(table, 5, 1, sets)
    ]
    return tuple(round(float(t), 3) for t in np.quantile(np.concatenate(familiarities), SHARES))


def main() -> None:
    args = parsed("benchmarks.heads", __doc__, sets=200)
    tables = embeddings(args.data)
    settings = [("attention", 0), ("prototypes", 0), *(("ridge", each) for each in PENALTIES)]
    trials = {
        name: {
            s: trial(table, Method(None, s[0], 1, s[1]), TEMPERATURES, args.sets) for s in settings
        }
        for name, table in tables.items()
    }
    tuned = {
        name: replace(choose([trials[name]]), thresholds=thresholds(table, 5 * args.sets))
        for name, table in tables.items()
    }
    tuned["vectors"] = choose(list(trials.values()))
    # The bundled weights keep the head and the α that they were trained with.
    own = {"attention": round(1 / scale_of(load_model("bundled")), 6)}
    bundled = tuned["bundled"]
    tuned["bundled"] = replace(bundled, head="attention", temperatures=bundled.temperatures | own)

    tasks = " | ".join(f"{way}-way {shot}-shot" for way, shot in TASKS)
    print(
        f"| Encoder | Head | Temperature | {tasks} | Log loss | ECE |\n{'|---' * (len(TASKS) + 5)}|"
    )
    for name, table in tables.items():
        for head, temperature in tuned[name].temperatures.items():
            method = Method(None, head, 1, tuned[name].penalty)
            ((loss, accuracy, error),) = trial(table, method, [temperature], args.sets)
            cells = [name, head, f"{temperature:.2g}", *(f"{100 * a:.1f}" for a in accuracy)]
            print(f"| {' | '.join(cells)} | {loss.mean():.3f} | {100 * error.mean():.1f} |")
    print(f"\nTUNED = {tuned}")


if __name__ == "__main__":
    main()
