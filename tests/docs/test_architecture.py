"""Imports point the way that docs/architecture.md says."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
ROOMS = re.findall(r"^\| `tinymatch/(\w+)/`", PAGE, flags=re.MULTILINE)


def imports(folder):
    """(file, the dotted name of something that it imports)."""
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((file.name, prefix + alias.name) for alias in node.names)


def test_the_page_lists_every_room():
    assert sorted(ROOMS) == sorted(f.parent.name for f in ROOT.glob("tinymatch/*/__init__.py"))


def test_no_room_imports_a_later_one():
    assert [
        (room, file, name)
        for k, room in enumerate(ROOMS)
        for file, name in imports(ROOT / "tinymatch" / room)
        if name.startswith("tinymatch.") and name.split(".")[1] in ROOMS[k + 1 :]
    ] == []


def test_data_tools_stands_alone_and_pytorch_stays_out():
    def packages(folder):
        return {name.partition(".")[0] for _, name in imports(ROOT / folder)}

    assert not packages("data_tools") & {"tinymatch", "cupy", "torch"}
    assert not packages("tinymatch") & {"torch", "transformers"}
