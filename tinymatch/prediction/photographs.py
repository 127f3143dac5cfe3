"""The checkpoint called "photographs": find DINOv2-small's published weights, and load them."""

import hashlib
import os
from pathlib import Path

from data_tools.centre_crop import CentreCrop
from data_tools.files import expanded
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.models import VisionTransformer
from tinymatch.prediction.dinov2 import from_published

NAME = "photographs"
REPOSITORY, FILE = "facebook/dinov2-small", "model.safetensors"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
ADDRESS = f"https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE}"
PREPROCESSING = CentreCrop()

_NO_EXTRA = (
    "Photographs need the photos extra, and {} is not installed. "
    'In your clone of tinymatch, run: pip install -e ".[photos]"'
)


def names_photographs(checkpoint: object) -> bool:
    """Whether a checkpoint is the published one, or a file of weights in its form."""
    if not isinstance(checkpoint, str | os.PathLike):
        return False
    return checkpoint == NAME or Path(checkpoint).suffix.lower() == ".safetensors"


def load_photograph_encoder(checkpoint: str | Path = NAME) -> VisionTransformer:
    """DINOv2 in our layers. It reads `PREPROCESSING`'s images, as floats from 0 to 1."""
    file = weights_file(checkpoint)
    published = _read(file)
    try:
        return from_published(published, PREPROCESSING.size)
    except TinymatchError as error:
        raise TinymatchError(
            f"{file} does not hold a DINOv2 as transformers saves one: {error} Use {ADDRESS}"
        ) from None


def encoder_identity(checkpoint: str | Path = NAME) -> str:
    """Equal for two checkpoints that embed alike, wherever their files lie."""
    with weights_file(checkpoint).open("rb") as stream:
        return f"dinov2-{PREPROCESSING.size}-{hashlib.file_digest(stream, 'sha256').hexdigest()}"


def weights_file(checkpoint: str | Path = NAME) -> Path:
    """The file that a checkpoint names. The published one is downloaded, the first time."""
    if checkpoint == NAME:
        return _published_file()
    if not (file := expanded(checkpoint)).is_file():
        raise TinymatchError(
            f"There is no file {file}. Give the path of a copy of {ADDRESS}, "
            f"or use --checkpoint {NAME} to download one."
        )
    return file


def _published_file() -> Path:
    try:
        import huggingface_hub as hub
    except ModuleNotFoundError as error:
        raise TinymatchError(_NO_EXTRA.format(error.name)) from None
    if isinstance(cached := hub.try_to_load_from_cache(REPOSITORY, FILE, revision=REVISION), str):
        return Path(cached)
    try:
        # Ask once first: with no network, the download would go on trying for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, FILE, revision=REVISION))
        return Path(hub.hf_hub_download(REPOSITORY, FILE, revision=REVISION))
    except Exception as error:  # the network, the hub and the disk each fail in their own way
        cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        raise TinymatchError(
            f"The first use of {NAME} downloads 88 MB, and that failed ({cause}). Try again when "
            f"you are online, or fetch {ADDRESS} elsewhere and use --checkpoint {FILE}."
        ) from error


def _read(file: Path) -> dict[str, Array]:
    try:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file
    except ModuleNotFoundError as error:
        raise TinymatchError(_NO_EXTRA.format(error.name)) from None
    try:
        return load_file(file)
    except SafetensorError as error:
        raise TinymatchError(
            f"{file} is damaged or cut short ({error}). Delete it, and fetch {ADDRESS} again."
        ) from None
    except TypeError as error:  # bfloat16, which NumPy lacks
        raise TinymatchError(f"{file} cannot be read ({error}). Save it as float32.") from None
