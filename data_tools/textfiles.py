"""Read a user's text file."""

import re
from pathlib import Path

from data_tools.errors import DataError


def read_text(file: Path) -> str:
    """The text of a UTF-8 file, with every kind of line ending as a newline."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise DataError(f"Could not read {file}: {error.strerror}.") from error
    if stray := re.search("[\0\udc80-\udcff]", text):  # a byte that is not text became one of these
        line = 1 + text.count("\n", 0, stray.start())
        raise DataError(
            f"{file} is not UTF-8 text: line {line} has the byte 0x{ord(stray[0]) & 0xFF:02X}. "
            "Save it as plain text with the encoding UTF-8."
        )
    return text
