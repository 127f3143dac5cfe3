"""Find a data set's archive: in the user's own folder, or else by downloading it."""

import logging
import time
from pathlib import Path

from data_tools.cache import cache_folder
from data_tools.errors import DataError
from data_tools.files import expanded

_OMNIGLOT = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python/"

# file name: (the address of its folder, the MD5 of the official file)
ARCHIVES = {
    "images_background.zip": (_OMNIGLOT, "68d2efa1b9178cc56df9314c21c6e718"),
    "images_evaluation.zip": (_OMNIGLOT, "6b91aef0f799c5bb55b94e3f2daec811"),
    "all_runs.zip": (_OMNIGLOT + "one-shot-classification/", "e8996daecdf12afeeb4a53a179f06b19"),
    "cifar-100-binary.tar.gz": (
        "https://www.cs.toronto.edu/~kriz/",
        "03b5dce01913d631647c71ecec9e9cb8",
    ),
}
PAUSES = (1, 4, 10)  # seconds before each further try at a download

_log = logging.getLogger(__name__)


def address(name: str) -> str:
    """Where the official archive of this name is published."""
    return ARCHIVES[name][0] + name


def download(name: str) -> Path:
    """The archive in the cache folder, fetched first unless it is there with the right checksum."""
    by_hand = f"Fetch {address(name)} yourself, and pass the folder that holds it as --data."
    try:
        import pooch
    except ImportError as error:
        raise DataError(f"Downloading needs Pooch (pip install pooch). Or: {by_hand}") from error
    pauses = list(PAUSES)
    while True:
        try:
            file = pooch.retrieve(
                address(name),
                known_hash=f"md5:{ARCHIVES[name][1]}",
                fname=name,
                path=cache_folder(),
                downloader=pooch.HTTPDownloader(progressbar=True, timeout=30),
            )
            return Path(file)
        except OSError as error:
            if not hasattr(error, "response"):  # the errors of requests have one, if only None
                raise DataError(
                    f"Could not save {name} in {cache_folder()}: {error.strerror or error}. "
                    "Set TINYMATCH_CACHE to a folder that you can write to, with room for it."
                ) from error
            fault = f"Could not download {name}: {error}"
            status = getattr(error.response, "status_code", None)
            passing = status is None or status >= 500 or status in (408, 429)
        except ValueError:  # a connection that drops may look like the end of the file
            fault = f"The download of {name} has the wrong checksum, and was discarded."
            passing = True
        if not (passing and pauses):
            raise DataError(f"{fault} {by_hand}")
        _log.warning("%s Trying again in %g s.", fault, pauses[0])
        time.sleep(pauses.pop(0))


def existing_path(path: str | Path) -> Path:
    """`path` with ~ expanded, or a DataError if nothing is there."""
    found = expanded(path)
    if not found.exists():
        raise DataError(f"{found} does not exist. Check the path given as --data.")
    return found


def find(folder: Path, *names: str) -> Path | None:
    """The first of `names` in `folder`, or one level down, where unpacking often leaves it."""
    patterns = [*names, *(f"*/{name}" for name in names)]
    return next((file for pattern in patterns for file in sorted(folder.glob(pattern))), None)


def refuse_pickles(path: Path, instead: str, *names: str) -> None:
    """If `path` is, or holds, a pickled copy of a data set, say what to get instead."""
    patterns = ("*.pkl", "*.pickle", "*.pt", "*.pth", *names)
    found = path if any(map(path.match, patterns)) else find(path, *patterns)
    if found:
        raise DataError(
            f"{found} is a pickled copy. A pickle can run any code when it is opened, so it is "
            f"never loaded. {instead}"
        )
