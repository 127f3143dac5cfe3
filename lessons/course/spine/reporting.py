"""What is done, and what comes next."""

from itertools import groupby

from .keeping import saved
from .pieces import PIECES, mark
from .work import Work

SIGNS = {"right": "✓", "wrong": "✗", "undone": "○"}


def status(work: Work | None = None) -> None:
    """Mark every piece in the reader's file, and say which to work on."""
    work = saved() if work is None else work
    verdicts = {name: mark(work, name) for name in PIECES}
    for lesson, pieces in groupby(PIECES.values(), lambda piece: piece.lesson):
        row = "   ".join(f"{SIGNS[verdicts[piece.name].state]} {piece.name}" for piece in pieces)
        print(f"Lesson {lesson}   {row}")
    left = [PIECES[name] for name, verdict in verdicts.items() if verdict.state != "right"]
    print(f"\n{len(PIECES) - len(left)} of {len(PIECES)} pieces are right.", end=" ")
    print(f"Next: {left[0].signature}, in lesson {left[0].lesson}." if left else "It is all yours.")
    for name, verdict in verdicts.items():
        if verdict.state == "wrong":
            print(f"\n{name}:\n{verdict}")
