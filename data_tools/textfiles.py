"""Read a user's text file."""

from pathlib import Path

from data_tools.errors import DataError


def read_text(file: Path) -> str:
    """The text of a UTF-8 file, with every kind of line ending as a newline."""
    not_text = f"{file} is not UTF-8 text. Save it as plain text with the encoding UTF-8."
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(not_text) from error
    except OSError as error:
        raise DataError(f"Could not read {file}: {error.strerror}.") from error
    if "\0" in text:
        raise DataError(not_text)
    return text
