"""A scratch clone of a repository, in which one vector runs at any commit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from opsweep.analysis.signature import quote, signature
from opsweep.credentials import hide_secrets
from opsweep.errors import InputError
from opsweep.model import Result, Run
from opsweep.modules import SweepFolder
from opsweep.modules.folder import files_under
from opsweep.modules.sources import locate
from opsweep.project import git
from opsweep.runner import Request
from opsweep.runner.pinned import Pinned
from opsweep.store import Filter, open_store


class Verdict(NamedTuple):
    state: Literal["good", "bad", "skipped"]
    reason: str = ""


class Clone:
    """Builds, checkouts and results all stay in `scratch`, so the work tree and the store are left alone."""

    def __init__(
        self,
        scratch: Path,
        repository: Path,
        folder: SweepFolder,
        failure: Result,
        run: Run,
        build: str | None,
    ) -> None:
        self.repository, self._root, self._scratch = repository, scratch / "clone", scratch
        self._folder, self._failure, self._build = folder, failure, build
        (scratch / "vector.jsonl").write_text(Pinned.of(failure).line(), "utf-8")
        request = Request.of(run)
        stated = {"device": request.device, "timeout": request.timeout, "seed": request.seed}
        self._options = [f"--{name}={value}" for name, value in stated.items() if value is not None]
        # An editable install leads back to the work tree, unless the clone's copy comes first.
        packages = [Path(each).parent for name in run.commits for each in locate(name)]
        roots = [each.resolve() for each in (*map(Path, sys.path), *packages)]
        paths = [str(self._twin(each)) for each in roots if each.is_relative_to(repository)]
        # In a git hook, these point at the user's own repository.
        local = git("rev-parse", "--local-env-vars")
        self._variables = {name: value for name, value in os.environ.items() if name not in local} | {
            "PYTHONPATH": os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")])),
            # Python would take the bytecode of another commit that was checked out in the same second.
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self._git("clone", "--quiet", "--shared", "--no-checkout", str(repository), "clone", folder=scratch)

    def _git(self, *arguments: str, folder: Path) -> None:
        if (done := self._call(["git", *arguments], folder)).returncode:
            raise InputError(f"git {arguments[0]} failed: {done.stdout.strip()}")

    def _twin(self, path: Path) -> Path:
        """Where the clone has a path of the repository. Any other path stays as it is."""
        return (
            self._root / path.relative_to(self.repository) if path.is_relative_to(self.repository) else path
        )

    def test(self, commit: str) -> Verdict:
        self._git("checkout", "--quiet", "--force", "--detach", commit, folder=self._root)
        # A sweep is often younger than the fault that it finds.
        for file in files_under(self._folder.path, "."):
            if file.is_file() and not os.path.lexists(twin := self._twin(file)):
                twin.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, twin)
        if self._build and (built := self._call(self._build, self._root)).returncode:
            return Verdict("skipped", f"the build exits with {built.returncode}: {_last_words(built.stdout)}")
        return self._run(self._scratch / f"{commit}.db")

    def _run(self, store: Path) -> Verdict:
        (here := self._twin(Path.cwd())).mkdir(parents=True, exist_ok=True)
        places = {
            "store": store,
            "sweeps": self._twin(self._folder.path),
            "vectors": self._scratch / "vector.jsonl",
        }
        options = [f"--{name}={path}" for name, path in places.items()]
        done = self._call([sys.executable, "-m", "opsweep", "run", *options, *self._options], here)
        with open_store(store, create=True) as opened:
            result = next(opened.results(Filter(), 1), None)
        if result is None or result.status == "NOT_RUN":
            return Verdict(
                "skipped", f"it doesn't run: {quote(result.message) if result else _last_words(done.stdout)}"
            )
        if not result.failed:
            return Verdict("good")
        ours, theirs = signature(self._failure), signature(result)
        if str(ours) == str(theirs) or (ours.about_values and theirs.about_values):
            return Verdict("bad")
        return Verdict("skipped", f"it fails in another way: {quote(result.message)}")

    def _call(self, command: str | list[str], folder: Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            shell=isinstance(command, str),
            cwd=folder,
            env=self._variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )


def _last_words(output: str) -> str:
    return hide_secrets(output.strip().rpartition("\n")[2][:200])
