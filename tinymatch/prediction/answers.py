"""The predict command's answers, as a table, JSON or CSV. In each, a name stays text."""

import csv
import io
import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tinymatch.prediction.classifier import Match

COLUMNS = ("file", "label", "probability", "closest", "error")


@dataclass(frozen=True)
class Answer:
    """A query's best classes and the closest example of each, or else why it has none."""

    file: Path
    matches: Sequence[Match] = ()
    examples: Sequence[Path] = ()
    error: str | None = None

    def row(self) -> dict[str, Any]:
        row: dict[str, Any] = dict.fromkeys(COLUMNS) | {"file": str(self.file), "error": self.error}
        if self.matches:
            row["label"], row["closest"] = self.matches[0].label, str(self.examples[0])
            row["probability"] = round(self.matches[0].probability, 4)
        return row


def as_json(answers: Sequence[Answer]) -> str:
    return "[\n" + ",\n".join(f"  {json.dumps(answer.row())}" for answer in answers) + "\n]"


def as_csv(answers: Sequence[Answer]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(map(_spreadsheet_cell, answer.row().values()) for answer in answers)
    return text.getvalue().removesuffix("\n")


def as_table(answers: Sequence[Answer]) -> str:
    lines = [["file", "label", "probability", "closest example"]]
    for row in map(Answer.row, answers):
        if row["error"]:
            cells = [row["file"], "", "", "(not answered)"]
        else:
            cells = [row["file"], row["label"], f"{row['probability']:11.1%}", row["closest"]]
        lines.append([printable(cell) for cell in cells])
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )


def printable(name: str) -> str:
    """A name with its control characters, and bytes that are not text, spelled out."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in name)


def _spreadsheet_cell(value: Any) -> Any:
    """A spreadsheet would run a cell such as =1+1. An apostrophe before it makes it text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _width(text: str) -> int:
    """Columns on a terminal: two for a Chinese character, and none for an accent."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)
