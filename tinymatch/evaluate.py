"""Measure a checkpoint's accuracy over seeded episodes."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from tinymatch import backend
from tinymatch.checkpoints import Checkpoint
from tinymatch.command_line import exit_status
from tinymatch.evaluation import measure_accuracy
from tinymatch.recipes import load_dataset
from tinymatch.recipes.building import Inputs
from tinymatch.recipes.config import DATASETS


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tinymatch evaluate", description=__doc__)
    add = parser.add_argument
    add("checkpoint", help="a model.npz, or the folder of its run")
    add("--dataset", choices=DATASETS, help="default: the one that it was trained on")
    add("--data", metavar="PATH", help="your copy of the data (default: where training found it)")
    add("--split", choices=("val", "test"), default="test", help="default: test")
    add("--way", type=int, help="classes an episode (default: as in its run's test)")
    add("--shot", type=int, help="support items a class (default: as in its run's test)")
    add("--queries", type=int, default=5, help="queries a class, at most (default: 5)")
    add("--episodes", type=int, default=2000, help="default: 2000")
    add("--seed", type=int, default=0, help="decides the episodes (default: 0)")
    add("--attention", choices=("softmax", "raw"), default="softmax", help="raw: no softmax")
    add("--nearest", type=int, default=0, metavar="B", help="only the B best matches vote")
    add("--backend", choices=("numpy", "cupy"), default="numpy")
    add("--engine", choices=("auto", "fast", "reference"), default="auto")
    add("--json", action="store_true", help="print the result as JSON")
    return parser


def run(args: argparse.Namespace) -> None:
    xp = backend.load(args.backend)
    checkpoint = Checkpoint.load(args.checkpoint)
    model, config = checkpoint.model().to(xp), checkpoint.config
    if args.dataset and args.dataset != config.data.dataset:
        config = config.replace(dataset=args.dataset, path="")
    if args.data:
        config = config.replace(path=Path(args.data).expanduser())
    dataset = load_dataset(config)
    checkpoint.check_suits(Inputs.of(dataset), dataset.vocabulary)
    score = measure_accuracy(
        model,
        getattr(dataset, args.split),
        way=config.run.test_way if args.way is None else args.way,
        shot=config.run.test_shot if args.shot is None else args.shot,
        queries=args.queries,
        episodes=args.episodes,
        seed=args.seed,
        attention=args.attention,
        nearest=args.nearest,
        engine=args.engine,
    )
    if args.json:
        print(json.dumps(asdict(score) | {"dataset": config.data.dataset, "split": args.split}))
    else:
        print(
            f"{score} on {config.data.dataset}, {args.split} classes, {score.episodes:,} episodes"
        )


def main(argv: list[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    return exit_status(lambda: run(args))


if __name__ == "__main__":
    sys.exit(main())
