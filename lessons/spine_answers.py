"""The spine's solutions and planted faults, as the lessons' sources give them."""

import re

from lessons.notebooks import read_source, role, sources


def _answers(tag: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for source in sources():
        piece = None
        for cell in read_source(source):
            if role(cell) == "exercise":
                piece = re.search(r'^spine\.keep\("(\w+)"\)', cell.source, re.MULTILINE)
            elif piece and role(cell) == tag:
                found.setdefault(piece[1], []).append(cell.source)
    return found


def solutions() -> dict[str, str]:
    return {name: first for name, (first, *_) in _answers("solution").items()}


def mistakes() -> dict[str, list[str]]:
    return _answers("mistake")
