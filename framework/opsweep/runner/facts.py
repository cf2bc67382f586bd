"""The circumstances of a run: commit, host and library versions."""

import os
import platform
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import opsweep
from opsweep.modules.folder import SweepFolder, bundled_folder
from opsweep.settings import user_name


def facts(folder: SweepFolder, libraries: Iterable[str]) -> dict[str, Any]:
    """Fields for a `Run`. The commit is that of the checkout which holds the sweeps."""
    versions = {"opsweep": opsweep.__version__, "python": platform.python_version()}
    for library in sorted({"numpy", *libraries}):
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    checkout = Path.cwd() if folder.path == bundled_folder().resolve() else folder.path
    return {"host": platform.node(), "user": user_name(), "versions": versions, **_git(checkout)}


def _git(folder: Path) -> dict[str, Any]:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        output = subprocess.run(command, cwd=folder, capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    lines = os.fsdecode(output).splitlines()
    header = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    return {
        "commit": header.get("branch.oid", "").replace("(initial)", ""),
        "branch": header.get("branch.head", "").replace("(detached)", ""),
        "dirty": len(lines) > len(header),
    }
