"""Where the lesson is running. A browser is about seven times slower, and has no threads."""

import os
import sys
from typing import TypeVar

Setting = TypeVar("Setting")

# The variable lets `python -m lessons.build --browser` try the smaller settings natively.
IN_BROWSER = sys.platform == "emscripten" or bool(os.environ.get("LESSONS_AS_IN_BROWSER"))


def sized(usual: Setting, *, browser: Setting) -> Setting:
    """A setting, or a smaller one in a browser. The lesson's claims must hold for both."""
    if not IN_BROWSER:
        return usual
    print(f"A browser is slow, so this uses {browser} where the text has {usual}.")
    return browser
