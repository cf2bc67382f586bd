"""The project that a command is run in, and what git says of it."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from opsweep.settings import enclosing, settings


def git(*arguments: str, given: Iterable[str] = (), folder: Path | None = None) -> list[str]:
    """The lines that git prints; none if there is no git or no repository."""
    try:
        lines = "".join(f"{line}\n" for line in given).encode()
        done = subprocess.run(["git", *arguments], input=lines, cwd=folder, capture_output=True, timeout=30)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return []
    return [] if done.returncode else os.fsdecode(done.stdout).splitlines()


def project_name() -> str:
    """The setting, else the repository's name, else the folder's. Every clone comes to the same name.

    It is empty outside any project.
    """
    if name := settings().project:
        return name
    if places := git("config", "--local", "remote.origin.url") or git("rev-parse", "--show-toplevel"):
        return _printable(re.split("[/:]", places[0].partition("?")[0].rstrip("/"))[-1].removesuffix(".git"))
    for folder in enclosing(Path.cwd()):
        if os.path.isfile(folder / "pyproject.toml") or os.path.isdir(folder / "sweeps"):
            return _printable(folder.name)
    return ""


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def commit_order(folder: Path) -> dict[str, tuple[int, int]]:
    """The commit that is checked out there, with numbers that are larger for a later one.

    They are its time, which a shallow clone knows too, and its place among the commits of that second.
    """
    if not (head := git("rev-list", "--timestamp", "--max-count=1", "HEAD", "--", folder=folder)):
        return {}
    seconds, commit = head[0].split()
    return {commit: (int(seconds), len(git("rev-list", f"--max-age={seconds}", commit, "--", folder=folder)))}
