"""The other programs that the build calls: pip, npm and JupyterLite."""

import shutil
import subprocess
import sys
from pathlib import Path

from website import SiteError


def run(program: str, *arguments: str | Path, cwd: Path | None = None) -> str:
    """What the program prints. If it fails, all that it said is in the error."""
    if not (found := shutil.which(program)):
        raise SiteError(f"Building the site needs {program}, which is not on the PATH.")
    command = [found, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SiteError(f"This failed: {' '.join(command)}\n{done.stdout}{done.stderr}")
    return done.stdout


def python(module: str, *arguments: str | Path, cwd: Path | None = None) -> str:
    return run(sys.executable, "-m", module, *arguments, cwd=cwd)
