"""JupyterLite, with the lessons laid out as they are in a clone."""

import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from jupyterlite_pyodide_kernel import constants

from website import ROOT, tools
from website.sources import files_under

CONTENTS = ["lessons/[0-9][0-9]_*.ipynb", "lessons/*.md", "lessons/course", "examples"]
APPS = ["notebooks", "edit", "tree", "lab"]  # lessons open in the first, which suits a phone too
SITE_PACKAGES = f"/lib/python{constants.PYODIDE_PYTHON_VERSION}/site-packages"
CONFIGURATION = {
    "appName": "tinymatch",
    "exposeAppInBrowser": True,  # website.check runs the lessons through it
    "litePluginSettings": {
        constants.PYODIDE_KERNEL_PLUGIN_ID: {
            "pyodideUrl": "./../pyodide/pyodide.mjs",
            "disablePyPIFallback": True,
            "loadPyodideOptions": {
                "packages": ["tinymatch-site"],
                "env": {"PYTHONSTARTUP": f"{SITE_PACKAGES}/tinymatch_site/startup.py"},
            },
        }
    },
}
SETTINGS = {
    "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
    "@jupyterlab/docmanager-extension:plugin": {"autosaveInterval": 2},  # seconds
    "@jupyterlab/notebook-extension:tracker": {"codeCellConfig": {"lineWrap": True}},
}


def write(out: Path, linked: Iterable[Path], scratch: Path) -> None:
    """`linked` are the files that lessons link to, which a reader can then open there too."""
    project = scratch / "lite"
    chosen = [path for pattern in CONTENTS for path in ROOT.glob(pattern)]
    for file in {*linked, *(file for path in chosen for file in files_under(path))}:
        copy = project / "files" / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    configuration = {"jupyter-lite-schema-version": 0, "jupyter-config-data": CONFIGURATION}
    (project / "jupyter-lite.json").write_text(json.dumps(configuration), encoding="utf-8")
    (project / "overrides.json").write_text(json.dumps(SETTINGS), encoding="utf-8")
    # The kernel, and no other extension that happens to be installed beside it.
    kernel = Path(sys.prefix, "share/jupyter/labextensions", constants.PYODIDE_KERNEL_NPM_NAME)
    options = ["--ignore-sys-prefix", f"--LiteBuildConfig.federated_extensions={kernel}"]
    options += [*(f"--apps={app}" for app in APPS), "--no-sourcemaps"]
    tools.python("jupyterlite_core", "build", *options, "--output-dir", out, cwd=project)
