"""The folder that a run writes: model.npz, last.npz, metrics.jsonl and curves.png."""

import itertools
import json
from pathlib import Path
from typing import Any

from data_tools.files import written_whole
from tinymatch.checkpoints.format import Checkpoint
from tinymatch.errors import TinymatchError
from tinymatch.recipes.config import Config

# Settings that say where or how a run is computed, and so may differ when it is resumed.
FREE_ON_RESUME = ("data.path", "run.backend", "run.engine", "run.test_episodes")


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.model = self.path / "model.npz"
        self.last = self.path / "last.npz"
        self.metrics = self.path / "metrics.jsonl"
        self.curves = self.path / "curves.png"

    @classmethod
    def unused(cls, stem: Path) -> "RunFolder":
        """The first of stem, stem-2, stem-3, ... that does not exist."""
        paths = (Path(f"{stem}-{k}") if k > 1 else stem for k in itertools.count(1))
        return cls(next(path for path in paths if not path.exists()))

    @classmethod
    def latest(cls, stem: Path) -> "RunFolder":
        """Whichever of stem, stem-2, stem-3, ... was saved to last."""
        saved = list(stem.parent.glob(f"{stem.name}*/last.npz"))
        return cls(max(saved, key=lambda path: path.stat().st_mtime).parent if saved else stem)

    def check_free(self) -> None:
        for file in (self.last, self.model, self.metrics, self.curves):
            if file.exists():
                raise self._taken(file)

    def claim(self) -> None:
        """Make the folder this run's own. Of two runs that start together, one is refused."""
        self.check_free()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self.metrics.touch(exist_ok=False)
        except FileExistsError:
            raise self._taken(self.metrics) from None

    def to_resume(self, config: Config | None = None) -> Checkpoint:
        """The last checkpoint, provided that it is of a run with these settings."""
        if not self.last.exists():
            raise TinymatchError(
                f"There is no run to resume in {self.path}: it has no last.npz. "
                "Give the run's folder with --out, or leave out --resume."
            )
        checkpoint = Checkpoint.load(self.last)
        saved, wanted = checkpoint.config.flat(), (config or checkpoint.config).flat()
        changes = [
            f"{name} was {saved[name]} and is now {wanted[name]}"
            for name in saved
            if saved[name] != wanted[name] and name not in FREE_ON_RESUME
        ]
        if changes:
            raise TinymatchError(
                f"The run in {self.path} had other settings: {'; '.join(changes)}. Resume it as "
                f"it was, or start a new run from its weights with --init {self.last}."
            )
        return checkpoint

    def write_history(self, history: list[dict[str, Any]]) -> None:
        with written_whole(self.metrics) as file:
            file.writelines(json.dumps(row).encode() + b"\n" for row in history)

    def _taken(self, file: Path) -> TinymatchError:
        return TinymatchError(
            f"{self.path} already holds a run ({file.name}). Continue it with --resume, or choose "
            "another --out."
        )
