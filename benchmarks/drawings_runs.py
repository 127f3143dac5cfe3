"""20-way 1-shot runs as folders of files: Lake's own, or their like from validation alphabets."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_tools.omniglot import BACKGROUND_VAL, DRAWERS, RUN_WAY


@dataclass(frozen=True)
class Run:
    support: list[Path]  # one folder's images, each named for its class
    queries: list[Path]  # another's, in order of name
    truth: list[str]


def lake_runs(data: Path, scratch: Path, count: int) -> list[Run]:
    with zipfile.ZipFile(data / "all_runs.zip") as archive:
        archive.extractall(scratch)
    runs = []
    for answers in sorted(scratch.rglob("class_labels.txt"))[:count]:
        pairs = sorted(line.split() for line in answers.read_text().splitlines())
        support, queries = (sorted(answers.parent.glob(f"{p}/*.png")) for p in ("training", "test"))
        runs.append(Run(support, queries, [Path(example).stem for _, example in pairs]))
    return runs


def validation_runs(data: Path, scratch: Path, count: int) -> list[Run]:
    """As in Lake's: 20 characters of one alphabet, with one drawer's matched to another's."""
    rng, runs = np.random.default_rng(0), []
    with zipfile.ZipFile(data / "images_background.zip") as archive:
        for number in range(count):
            alphabet = BACKGROUND_VAL[number % len(BACKGROUND_VAL)]
            names = [n for n in archive.namelist() if f"{alphabet}/" in n and n.endswith(".png")]
            table = rng.permutation(np.reshape(sorted(names), (-1, DRAWERS)))[:RUN_WAY]
            parts = []
            for drawer in rng.choice(DRAWERS, 2, replace=False):
                (folder := scratch / f"run{number}-{drawer}").mkdir()
                parts.append([folder / f"class{c:02}.png" for c in range(RUN_WAY)])
                for file, name in zip(parts[-1], table[:, drawer], strict=True):
                    file.write_bytes(archive.read(name))
            runs.append(Run(parts[0], parts[1], [file.stem for file in parts[0]]))
    return runs
