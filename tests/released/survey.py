"""What a program can see of tinymatch: its names, arguments, flags, JSON keys and answers.

To record a release, run this in a checkout of it, and save the output beside this file:

    python -m tests.released.survey > tests/released/COMMIT.json
"""

import contextlib
import importlib
import inspect
import io
import json
import pkgutil
import tempfile
from pathlib import Path

import numpy as np

import tinymatch as tm
from data_tools import Dataset, Split, load_episode

EXAMPLES = Path(tm.__file__).parents[1] / "examples"
# The insides of the fast engine and of the tables were never for programs to use.
PRIVATE = ("tinymatch.fast.", "tinymatch.experiments.")
RECIPES = {
    "matching": {"jitter": 0.1},
    "fce": {"fce": True, "flip": True, "shift": 1, "jitter": 0},
    "pairs": {"all_pairs": True, "algorithm": "muon", "shrink": 0.05, "last_relu": False},
    "prototypical": {"model": "prototypical", "weight_decay": 0.01, "clip": 1},
    "tadam": {"model": "tadam", "algorithm": "sgd", "auxiliary_batch": 8, "pretrain_steps": 1},
}


def arguments(function):
    """Each argument as [name, kind, default], where the default is a plain value or its type."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if isinstance(value, int | float | str | tuple | None) else "given"

    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, default(p.default)] for p in parameters if p.name != "self"]


def names():
    """{"module:name.member": its arguments, or None if it takes none to speak of}."""
    found = {}
    for package in "tinymatch", "data_tools":
        paths = importlib.import_module(package).__path__
        for path in [package, *(m.name for m in pkgutil.walk_packages(paths, f"{package}."))]:
            if path.startswith(PRIVATE):
                continue
            module = importlib.import_module(path)
            for name, value in vars(module).items():
                own = getattr(value, "__module__", None) == path and callable(value)
                if not name.startswith("_") and (own or name in getattr(module, "__all__", ())):
                    found |= _described(f"{path}:{name}", value, own)
    return found


def _described(name, value, with_members):
    error = inspect.isclass(value) and issubclass(value, Exception)
    if error or not (inspect.isclass(value) or inspect.isfunction(value)):
        return {name: None}
    found = {name: arguments(value)}
    for member in vars(value) if inspect.isclass(value) and with_members else ():
        if not member.startswith("_"):
            method = getattr(value, member)
            found[f"{name}.{member}"] = arguments(method) if inspect.isroutine(method) else None
    return found


def flags():
    """{command: {flag: its choices}}."""
    parsers = {
        name: importlib.import_module(f"tinymatch.{name}").make_parser()
        for name in ("train", "evaluate", "predict", "reproduce")
    }
    return {
        name: {
            flag: list(action.choices or ())
            for action in parser._actions
            for flag in action.option_strings or [action.dest]
        }
        for name, parser in parsers.items()
    }


def printed():
    """The keys of what each command prints with --json."""

    def keys(command, *given):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            main = importlib.import_module(f"tinymatch.{command}").main
            assert main([*map(str, given), "--json"]) == 0
        value = json.loads(out.getvalue())
        return sorted(value[0] if isinstance(value, list) else value)

    with tempfile.TemporaryDirectory() as out:
        return {
            "train": keys("train", "--dataset", "cards", "--steps", 3, "--out", out),
            "evaluate": keys("evaluate", out, "--episodes", 5),
            "predict": keys("predict", "--support", EXAMPLES / "support", EXAMPLES / "queries"),
            "gradcheck": keys("gradcheck", "linear"),
        }


def answers():
    """Numbers that each model, the trainer and the classifier give."""
    values = np.arange(48 * 16 * 16, dtype=np.int64).reshape(48, 16, 16, 1) ** 3 % 10007
    split = Split((values % 256).astype(np.uint8), np.arange(48) // 6)
    data, found = Dataset(split, split, split), {}
    episode = load_episode(split.items, split.draw(np.random.default_rng(0), 3, 2, 1))
    for name, settings in RECIPES.items():
        config = tm.preset(width=8, way=4, steps=4, size=16, **settings)
        model = tm.build_model(config, data)
        for _ in range(30):  # running statistics that suit the weights
            model(episode, training=True)
        found[f"{name}/probabilities"] = model.probabilities(episode).ravel().tolist()
        for options in {}, {"nearest": 2}, {"attention": "raw"}:
            score = tm.measure_accuracy(model, split, shot=2, episodes=5, **options)
            found[f"{name}/score/{options}"] = [score.accuracy, score.ci95, score.loss]
        trainer = tm.Trainer(model, data, config)
        found[f"{name}/losses"] = [float(trainer.step()) for _ in range(3)]
    classifier = tm.Classifier().fit(EXAMPLES / "support")
    queries = sorted((EXAMPLES / "queries").iterdir())
    found["classifier"] = classifier.predict_proba(queries).ravel().tolist()
    found["closest"] = [m.closest for best in classifier.matches(queries) for m in best]
    return found


if __name__ == "__main__":
    parts = {"names": names(), "flags": flags(), "printed": printed(), "answers": answers()}
    lines = (
        f'"{part}": {{\n'
        + ",\n".join(f" {json.dumps({k: v})[1:-1]}" for k, v in rows.items())
        + "}"
        for part, rows in parts.items()
    )
    print("{" + ",\n".join(lines) + "}")
