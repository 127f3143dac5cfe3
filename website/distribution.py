"""The site's own Pyodide: its runtime, and just the wheels that the pad and the lessons need.

What is needed follows from the dependencies in pyproject.toml. A package comes from Pyodide's
distribution if that has it, and otherwise from pip, as a pure-Python wheel. A new lock file lists
them all, so that one `loadPackage` in the browser finds everything on the site itself.
"""

import hashlib
import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from email import message_from_bytes
from pathlib import Path
from typing import Any, TypeAlias

import pooch
from jupyterlite_pyodide_kernel import constants
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from data_tools.cache import cache_folder
from website import ROOT, SiteError, tools

Packages: TypeAlias = dict[str, dict[str, Any]]  # entries of a lock file, by name

VERSION = "314.0.3"
OFFICIAL = constants.PYODIDE_CDN_URL.replace(constants.PYODIDE_VERSION, VERSION)
LOCK = "pyodide-lock.json"
RUNTIME = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip")
NOT_FOR_THE_PAD = {"matplotlib", "pooch"}  # it plots nothing, and downloads nothing


def assemble(source: Path | str, out: Path) -> dict[str, Any]:
    """Fill `out` from a Pyodide distribution, a folder or a URL. Returns what the pad loads."""
    out.mkdir(parents=True)
    lock = json.loads(fetch(source, LOCK).read_bytes())
    python = lock["info"]["python"]
    if not python.startswith(f"{constants.PYODIDE_PYTHON_VERSION}."):
        raise SiteError(f"The Pyodide in {source} has Python {python}. Use Pyodide {VERSION}.")
    for name in RUNTIME:
        shutil.copyfile(fetch(source, name), out / name)

    tools.python("pip", "wheel", "--no-deps", "-w", out, ROOT, ROOT / "website/runtime")
    packages: Packages = {}
    wanted: list[Requirement] = []

    def add_wheel(wheel: Path) -> None:
        entry, requirements = describe(wheel, python)
        packages[entry["name"]] = entry
        wanted.extend(requirements)

    for wheel in sorted(out.glob("*.whl")):
        add_wheel(wheel)
    for requirement in wanted:  # which grows as it is read
        if (name := canonicalize_name(requirement.name)) in packages:
            continue
        if (entry := lock["packages"].get(name)) and entry["version"] in requirement.specifier:
            file = fetch(source, entry["file_name"], entry["sha256"])
            shutil.copyfile(file, out / entry["file_name"])
            packages[name] = entry
            wanted.extend(map(Requirement, entry["depends"]))
        else:
            add_wheel(pure_wheel(f"{name}{requirement.specifier}", python, out))
    (out / LOCK).write_text(json.dumps(lock | {"packages": packages}), encoding="utf-8")

    for_pad = closure(packages, set(packages["tinymatch"]["depends"]) - NOT_FOR_THE_PAD)
    wheels = [packages[name]["file_name"] for name in [*for_pad, "tinymatch", "tinymatch-site"]]
    fetched = [*wheels, LOCK, *(name for name in RUNTIME if not name.endswith(".mjs"))]
    return {"wheels": wheels, "bytes": sum((out / name).stat().st_size for name in fetched)}


def fetch(source: Path | str, name: str, sha256: str | None = None) -> Path:
    """One file of the distribution. A download is kept in the cache."""
    if isinstance(source, str):
        try:
            cache = cache_folder() / f"pyodide-{VERSION}"
            return Path(pooch.retrieve(f"{source}/{name}", sha256, name, cache))
        except (OSError, ValueError) as error:
            raise SiteError(
                f"Could not download {source}/{name} ({error}). "
                f"To use a copy of Pyodide {VERSION} that you have, add --pyodide DIR."
            ) from error
    if not (file := source / name).is_file():
        raise SiteError(f"{source} has no {name}. Give the folder of a whole Pyodide {VERSION}.")
    if sha256 and digest(file) != sha256:
        raise SiteError(f"{file} is not the file that {LOCK} describes. Copy it again.")
    return file


def pure_wheel(requirement: str, python: str, out: Path) -> Path:
    pure = "--only-binary", ":all:", "--platform", "any", "--python-version", python
    with tempfile.TemporaryDirectory() as scratch:
        tools.python("pip", "download", "--no-deps", *pure, "-d", scratch, requirement)
        return Path(shutil.copy(next(Path(scratch).iterdir()), out))


def describe(wheel: Path, python: str) -> tuple[dict[str, Any], list[Requirement]]:
    """A wheel's entry in a lock file, and what it requires in the browser."""
    with zipfile.ZipFile(wheel) as archive:
        [file] = [
            name
            for name in archive.namelist()
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1
        ]
        metadata = message_from_bytes(archive.read(file))
    browser = {"sys_platform": "emscripten", "platform_system": "Emscripten", "os_name": "posix"}
    browser |= {"python_version": python.rpartition(".")[0], "python_full_version": python}
    requirements = [
        requirement
        for requirement in map(Requirement, metadata.get_all("Requires-Dist", []))
        if not requirement.marker or requirement.marker.evaluate(browser | {"extra": ""})
    ]
    entry = {
        "name": canonicalize_name(metadata["Name"]),
        "version": metadata["Version"],
        "file_name": wheel.name,
        "sha256": digest(wheel),
        "depends": [canonicalize_name(requirement.name) for requirement in requirements],
        "imports": [],
        "install_dir": "site",
        "package_type": "package",
    }
    return entry, requirements


def closure(packages: Packages, names: Iterable[str]) -> list[str]:
    """These packages, and all that they depend on."""
    found = sorted(names)
    for name in found:
        found += sorted(set(map(canonicalize_name, packages[name]["depends"])) - set(found))
    return found


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
