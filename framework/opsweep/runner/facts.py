"""The circumstances of a run: the code that it tests, its commits, the host and library versions."""

import hashlib
import json
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import opsweep
from opsweep.backends import get_backend
from opsweep.generation.expansion import SLOW_IMPORTS
from opsweep.model.records import Library
from opsweep.modules.folder import SweepFolder, bundled_folder
from opsweep.modules.sources import (
    CODE_SUFFIXES,
    SOURCE_SUFFIXES,
    digest_of,
    is_installed,
    locate,
    nearest_files,
)
from opsweep.project import checkout_at, commit_order, git, project_name
from opsweep.runner.schedule import Part
from opsweep.settings import user_name

_COMMIT = re.compile(r"(?:commit_id|git_version)\W+([0-9a-f]{40})")


def facts(folder: SweepFolder, parts: Iterable[Part] = ()) -> dict[str, Any]:
    """Fields for a `Run`. Its `commit` is that of the checkout which holds the sweeps."""
    code: dict[str, dict[str, list[str]]] = {}
    libraries: dict[str, list[str]] = {}
    for part in parts:
        for name in get_backend(part.backend).libraries:
            libraries[name] = libraries.get(name) or locate(name, folder.checkout.paths)
            code.setdefault(part.module.name, {})[name] = libraries[name]
        code.setdefault(part.module.name, {}).update(part.module.code)
    versions = {"opsweep": opsweep.__version__, "python": platform.python_version()}
    versions |= {name: version for name in sorted({"numpy", *libraries}) if (version := _version(name))}
    checkout = Path.cwd() if folder.path == bundled_folder().resolve() else folder.path
    places = {name: paths[0] for used in code.values() for name, paths in used.items() if paths}
    others = {name: _repository(Path(path)) for name, path in places.items() if not is_installed(path)}
    repositories = {name: path for name, path in others.items() if path and path != _repository(checkout)}
    heads = {path: commit_order(path) for path in {checkout, *repositories.values()}}
    commits = {name: commit for name, path in repositories.items() for commit in heads[path]}
    checkouts = {path: _library(path) for path in set(repositories.values())}
    checked_out = {name: checkouts[repositories[name]] for name in commits}
    commits |= {name: commit for name in sorted(libraries) if (commit := _installed_commit(name, places))}
    return {
        "host": platform.node(),
        "user": user_name(),
        "project": project_name(),
        "versions": versions,
        "fingerprints": _fingerprints(code, {folder.root, *repositories.values()}) if code else {},
        "commits": commits,
        "libraries": checked_out,
        "commit_order": {commit: order for head in heads.values() for commit, order in head.items()},
        **_status(checkout),
    }


def _library(folder: Path) -> Library:
    code = checkout_at(folder).code
    return Library(str(folder), code.branch, code.tree, code.edits)


def _fingerprints(code: dict[str, dict[str, list[str]]], checkouts: Iterable[Path]) -> dict[str, str]:
    """No import shows all that a kernel loads or is built from, so any code that no commit holds counts."""
    edits = sorted(filter(None, map(_uncommitted_code, checkouts)))

    @cache
    def digest(name: str, path: str) -> str:
        # These are too large to read for each run, and nobody edits them where they are installed.
        return _version(name) if name in SLOW_IMPORTS and is_installed(path) else digest_of(path)

    def fingerprint(used: dict[str, list[str]]) -> str:
        digests = {name: sorted({digest(name, path) for path in paths}) for name, paths in used.items()}
        text = json.dumps([opsweep.__version__, edits, digests], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    return {module: fingerprint(used) for module, used in code.items()}


def _uncommitted_code(root: Path) -> list[tuple[str, str]]:
    """The name and digest of each file, but for unit tests, such as a repro that has just been written."""
    if is_installed(f"{root}/"):
        return []
    top = _repository(root)
    # A project may lie in a folder that an enclosing repository ignores.
    if top and git("ls-files", "--", ".", folder=root):
        options = "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"
        listed = "\n".join(git("--no-optional-locks", "status", *options, folder=top)).split("\0")
        files = [
            top / each[3:]
            for each in listed
            if each.endswith(SOURCE_SUFFIXES if each[:1] == "?" else CODE_SUFFIXES)
        ]
        inner = [top / each[3:] for each in listed if each and (top / each[3:] / ".git").exists()]
    else:
        top, inner = root, []
        files = [Path(each) for each in nearest_files(root) if each.endswith(SOURCE_SUFFIXES)]
    kept = (each for each in files if not each.match("test_*.py") and not is_installed(str(each)))
    found = [(str(each.relative_to(top)), digest_of(str(each))) for each in kept]
    for each in inner:
        found += [(each.name, commit) for commit in commit_order(each)] + _uncommitted_code(each)
    return sorted(found)


def _version(library: str) -> str:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    return ""


def _repository(path: Path) -> Path | None:
    path = path.resolve()
    return next((each for each in (path, *path.parents) if os.path.exists(each / ".git")), None)


def _installed_commit(library: str, places: dict[str, str]) -> str:
    """What pip noted when it installed the library from a repository, or what torch's build did."""
    if not is_installed(places.get(library, "")):
        return ""
    with suppress(metadata.PackageNotFoundError, OSError):
        noted = metadata.distribution(library).read_text("direct_url.json") or ""
        found = _COMMIT.search(noted) or _COMMIT.search(Path(places[library], "version.py").read_text())
        return found[1] if found else ""
    return ""


def _status(folder: Path) -> dict[str, Any]:
    options = "--porcelain=v2", "--branch", "--untracked-files=no"
    lines = git("--no-optional-locks", "status", *options, folder=folder)
    header = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    return {
        "commit": header.get("branch.oid", "").replace("(initial)", ""),
        "branch": header.get("branch.head", "").replace("(detached)", ""),
        "dirty": len(lines) > len(header),
    }
