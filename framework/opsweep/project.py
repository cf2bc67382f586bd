"""The project that a command is run in, and what git says of it."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from opsweep.model import Run
from opsweep.settings import enclosing, settings

_REPORTS = ("*results/report.html", "*results/junit.xml", "*results/results.parquet")
_NO_CODE = ("*.md", "*.rst", "*.jsonl", "*.pyc", "*.db", "*.db-*", *_REPORTS)
"""Prose, and what opsweep and Python write. Accepting a baseline must not outdate its own run."""
_CODE = ("--", ":/", *(f":(top,exclude){each}" for each in _NO_CODE))
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "CI_COMMIT_REF_NAME", "BUILDKITE_BRANCH")
"""CI systems check out a commit, and name its branch in one of these."""


def git(*arguments: str, given: Iterable[str] = (), folder: Path | None = None) -> list[str]:
    """The lines that git prints; none if there is no git or no repository."""
    try:
        lines = "".join(f"{line}\n" for line in given).encode()
        done = subprocess.run(["git", *arguments], input=lines, cwd=folder, capture_output=True, timeout=30)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return []
    return [] if done.returncode else os.fsdecode(done.stdout).splitlines()


def project_name() -> str:
    """The setting, else the repository's name, else the folder's. Clones and worktrees share it.

    It is empty outside any project.
    """
    if name := settings().project:
        return name
    if places := git("config", "--local", "remote.origin.url") or git("worktree", "list", "--porcelain"):
        place = os.path.normpath(places[0].partition("?")[0].rstrip("/").removesuffix(".git"))
        return _printable(re.split("[/:]", place)[-1])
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


class WorkingTree(NamedTuple):
    """The code that is checked out."""

    code: Run
    """What a run that began now would record of it."""
    files: dict[str, str]
    """Git's id of each file's text, by its path in the repository."""
    folder: Path


def sweeps_folder(given: str | None) -> Path | None:
    """A run's own, if this machine has it, or else the project's."""
    return next((Path(each) for each in (given, settings().sweeps) if each and os.path.isdir(each)), None)


def working_tree(given: str | None = None) -> WorkingTree:
    """Of the repository that holds the sweeps, or else the current folder."""
    sweeps = sweeps_folder(given)
    return checkout_at((sweeps or Path()).resolve(), holds_sweeps=bool(sweeps))


def checkout_at(folder: Path, *, holds_sweeps: bool = False) -> WorkingTree:
    if not (order := commit_order(folder)):
        return WorkingTree(Run("", 0.0), {}, folder)
    root, branch = git("rev-parse", "--show-toplevel", "--abbrev-ref", "HEAD", folder=folder) or (".", "")
    if branch == "HEAD":
        branch = next(filter(None, map(os.environ.get, _BRANCH_VARIABLES)), "") or _branch_at_head(folder)

    def listed(*command: str) -> list[str]:
        return git("--no-optional-locks", "-c", "core.quotePath", *command, folder=folder)

    # Of files that git doesn't track, only sweeps count: the others may be what a run wrote.
    new = listed("ls-files", "--full-name", "--others", "--exclude-standard", "*.py") if holds_sweeps else []
    files = {
        line.partition("\t")[2]: line.split()[1] for line in listed("ls-files", "--full-name", "-s", *_CODE)
    }
    committed, unread = dict.fromkeys(new, ""), list(new)
    options = "--raw", "--no-abbrev", "--no-renames", "--no-relative", "--ignore-submodules=dirty"
    for line in listed("diff", *options, "HEAD", *_CODE):
        (_, mode, before, _, change), path = line.split("\t")[0].split(), line.partition("\t")[2]
        committed[path] = "" if change == "A" else before
        if change == "D":
            files.pop(path, None)
        elif mode.startswith("100"):
            unread.append(path)
        else:
            files[path] = "a link or submodule that has moved"
    if unread:
        files |= zip(
            unread, git("hash-object", "--stdin-paths", given=unread, folder=Path(root)), strict=False
        )
    edits = {path: before for path, before in committed.items() if files.get(path, "") != before}
    run = Run(
        "",
        0.0,
        commit=next(iter(order)),
        branch=_printable(branch),
        commit_order=order,
        tree=_digest(files),
        edits=edits,
    )
    return WorkingTree(run, files, folder)


def _digest(files: dict[str, str]) -> str:
    return hashlib.sha256(ascii(sorted(files.items())).encode()).hexdigest()[:16]


def tree_of(commit: str) -> str:
    """The `tree` that a run of the commit would record."""
    empty = git("hash-object", "-t", "tree", "--stdin")
    options = "--raw", "--no-abbrev", "--no-relative", "--ignore-submodules=none", "--end-of-options"
    lines = git("-c", "core.quotePath", "diff", *options, *empty, commit, *_CODE)
    return _digest({line.partition("\t")[2]: line.split()[3] for line in lines})


def is_ancestor(earlier: str, later: str, folder: Path | None = None) -> bool | None:
    """None if git can't tell, as in a shallow clone."""
    base = git("merge-base", "--end-of-options", earlier, later, folder=folder)
    return base == [earlier] if base else None


def _branch_at_head(folder: Path) -> str:
    """The branch, here or on a remote, whose tip a detached checkout is."""
    refs = git("for-each-ref", "--points-at=HEAD", "--format=%(refname)", folder=folder)
    found = (re.fullmatch("refs/(?:heads|remotes/[^/]+)/(.+)", each) for each in refs)
    return next((each[1] for each in found if each and each[1] != "HEAD"), "")


def differs_from(commit: str, folder: Path) -> bool:
    """Whether the tracked code is not that commit's, or git doesn't have the commit."""
    changes = "--no-optional-locks", "diff", "--numstat", "--end-of-options", commit, *_CODE
    return not _has(commit, folder) or bool(git(*changes, folder=folder))


def _has(commit: str, folder: Path) -> bool:
    return bool(git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}", folder=folder))


def shares_a_change(ours: str, theirs: str, folder: Path) -> bool:
    """Whether our history may have made a change of their branch anew, as a squash or a cherry-pick does."""
    options = "--unified=0", "--no-color", "--no-ext-diff", "--no-renames", "--no-relative"
    changes = git("diff", *options, "--end-of-options", f"{ours}...{theirs}", *_CODE, folder=folder)
    if not (hunks := _hunks(changes)):
        return False
    history = git(
        "log", *options, "--format=", "--end-of-options", f"{theirs}..{ours}", *_CODE, folder=folder
    )
    if not hunks.isdisjoint(made := _hunks(history)):
        return True
    # A commit that no branch has any more may have been rewritten into any change of the same files.
    if dict(hunks).keys().isdisjoint(dict(made)):
        return False
    return not git("for-each-ref", f"--contains={theirs}", "refs/heads", "refs/remotes", folder=folder)


def _hunks(patch: list[str]) -> set[tuple[str, str]]:
    """Each by its file and lines, wherever in the file they are."""
    files = [each.partition("\n") for each in re.split("(?m)^diff --git ", "\n".join([*patch, ""]))]
    return {(name, hunk) for name, _, text in files for hunk in re.split("(?m)^@@ .*", text)[1:]}


def is_clone_of(theirs: str, commit: str, ours: str) -> bool:
    """Whether a folder, seen at a commit, is `ours` in another checkout of this project."""
    root = git("rev-parse", "--show-toplevel")
    if not root or root != git("rev-parse", "--show-toplevel", folder=Path(ours)):
        return False
    if not _has(commit, Path(ours)) and git("rev-parse", "--is-shallow-repository") != ["true"]:
        return False
    # A run doesn't record where its checkout began. The longest end of its path that we have too shows that.
    parts = Path(theirs).parts
    ends = (Path(root[0], *parts[start:]) for start in range(1, len(parts)))
    return next(filter(os.path.isdir, ends), None) == Path(ours)


def python_digest(path: str) -> str:
    """Of a file, or of the Python files in a folder. Git needn't know them."""
    digest = hashlib.sha256()
    for file in sorted(Path(path).rglob("*.py")) if os.path.isdir(path) else [Path(path)]:
        if os.path.isfile(file) and os.access(file, os.R_OK):
            digest.update(os.fsencode(file.relative_to(path)) + b"\0" + file.read_bytes())
    return digest.hexdigest()[:16]
