"""A headless Chromium that can reach loopback and nothing else, for tests and measurements."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from website import SiteError

FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--disable-gpu",
]


def executable() -> str:
    names = os.environ.get("TINYMATCH_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"
    if not (found := next(filter(None, map(shutil.which, filter(None, names))), None)):
        raise SiteError("No Chromium was found. Install it, or name it in TINYMATCH_CHROMIUM.")
    return found


@contextmanager
def launched() -> Iterator[Browser]:
    path = executable()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def processor_seconds(browser: Browser) -> float:
    """What the browser's living processes have used. Other work on the machine hardly moves it."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
    return float(sum(process["cpuTime"] for process in processes["processInfo"]))
