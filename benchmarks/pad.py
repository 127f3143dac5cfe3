"""How quickly the site's pad starts and answers, in headless Chromium: python -m benchmarks.pad

It learns five symbols from three drawings of each. A query's time runs from the end of its last
stroke until the answer is in the page.
"""

import argparse
import statistics
import sys
import time

from examples.make import SYMBOLS
from website import chromium
from website.hand import Hand
from website.serve import add_site_argument, serving

SHOTS, QUERIES = 3, 6  # of each symbol
MOST_MILLISECONDS = 300


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pad", description=__doc__)
    add_site_argument(parser, "--site")
    times, right = [], 0
    with serving(parser.parse_args(argv).site) as site, chromium.launched() as browser:
        page, started = browser.new_page(), time.perf_counter()
        hand = Hand(page, site)
        shown = time.perf_counter() - started
        hand.wait_for_python()
        print(f"The page shows in {shown:.1f} s, and Python is ready in", end=" ")
        print(f"{time.perf_counter() - started:.1f} s.")
        for symbol in [*SYMBOLS] * SHOTS:
            hand.teach(symbol)
        for symbol in [*SYMBOLS] * QUERIES:
            hand.reply()
            hand.draw(symbol)
            times.append(hand.reply()["milliseconds"])
            right += page.locator("#answer").inner_text() == symbol
            hand.press("Clear")
    print(f"{right} of {len(times)} queries were named rightly.")
    print(
        f"A query takes {statistics.median(times):.0f} ms (median), and {max(times):.0f} at most."
    )
    print(f"The aim is under {MOST_MILLISECONDS} ms.")
    return int(max(times) >= MOST_MILLISECONDS)


if __name__ == "__main__":
    sys.exit(main())
