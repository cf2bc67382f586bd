"""Defaults for a project: an `OPSWEEP_*` variable, else `[tool.opsweep]` of the nearest pyproject.toml."""

import getpass
import os
import stat
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import msgspec

from opsweep.errors import InputError, unknown

_PATHS = ("store", "sweeps", "baseline")


class Settings(msgspec.Struct, frozen=True):
    store: str | None = None
    sweeps: str | None = None
    baseline: str | None = None
    tag: str = ""
    project: str = ""
    backend: str | None = None
    """For modules that name none."""
    workers: int | None = None
    elastic: dict[str, str] = {}
    """Names for `--elastic`, and their URLs."""


def settings() -> Settings:
    here = Path.cwd()
    files = [path for folder in (here, *here.parents) if (path := folder / "pyproject.toml").is_file()]
    table = next(filter(None, map(_read, files)), {})
    if found_sweeps := next(
        (path for each in enclosing(here) if os.path.isdir(path := each / "sweeps")), None
    ):
        table.setdefault("sweeps", str(found_sweeps))
    for name in Settings.__struct_fields__:
        if name != "elastic" and (value := os.environ.get(f"OPSWEEP_{name.upper()}")):
            table[name] = value
    try:
        found = msgspec.convert(table, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"bad setting in [tool.opsweep] or an OPSWEEP_* variable: {error}") from None
    return found if found.tag else msgspec.structs.replace(found, tag=user_name())


def in_project(path: str) -> Path:
    """A default path, which is the same from every folder of the project."""
    for folder in enclosing(Path.cwd()):
        if os.path.isdir(folder / "sweeps") or (
            os.path.isfile(file := folder / "pyproject.toml") and _read(file)
        ):
            return Path(os.path.relpath(folder / path))
    return Path(path)


def is_public(folder: Path) -> bool:
    """Whether it is one like `/tmp`, whose files may be anybody's."""
    return bool(folder.stat().st_mode & stat.S_ISVTX)


def enclosing(folder: Path) -> Iterator[Path]:
    """A folder and those above it that may be its project's: up to its repository, and no public one."""
    yield folder
    for below, above in pairwise((folder, *folder.parents)):
        if os.path.isdir(below / ".git") or is_public(above):
            return
        yield above


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return "default"


def _read(file: Path) -> dict[str, object]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        table = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("opsweep", {})
    except (OSError, ValueError) as error:
        raise InputError(f"can't read {file}: {error}") from None
    for name, value in table.items():
        if name not in Settings.__struct_fields__:
            raise unknown("setting", name, Settings.__struct_fields__, f"in {file}")
        if name in _PATHS and isinstance(value, str) and "://" not in value:
            table[name] = str(file.parent / Path(value).expanduser())
    return dict(table)
