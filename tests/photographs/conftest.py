import pytest

from tinymatch import TinymatchError
from tinymatch.prediction.photographs import weights_file


@pytest.fixture(scope="session")
def published_weights():
    """DINOv2-small's file, downloaded once. Tests that ask for it skip where it cannot be had."""
    try:
        return weights_file()
    except TinymatchError as error:
        pytest.skip(str(error))
