"""From a failure to the commit that brought it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from opsweep.api.arguments import Place, ResultFilter, selected_results
from opsweep.api.failures import first_failure
from opsweep.errors import InputError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from opsweep.analysis.bisection import Bisection


def bisect(
    *,
    good: str | None = None,
    bad: str = "HEAD",
    build: str | None = None,
    repo: Place = None,
    sweeps: Place = None,
    store: Place = None,
    **selected: Unpack[ResultFilter],
) -> Bisection:
    """Find the commit at which the first selected failure began. `build` is a shell command."""
    from tempfile import TemporaryDirectory

    from opsweep import query
    from opsweep.analysis.bisection import Clone, search
    from opsweep.model import PASSES, Run, Selection
    from opsweep.modules import find_folder
    from opsweep.project import git

    folder = find_folder(sweeps)
    if not (top := git("rev-parse", "--show-toplevel", folder=Path(repo or folder.path))):
        raise InputError(f"{repo or folder.path} is not in a git repository; name one with --repo")
    with selected_results(store, selected) as (opened, selection):
        failure, runs = first_failure(opened, selection, "bisect"), {run.id: run for run in opened.runs()}
        same = Selection(vector_ids=(failure.vector_id,), backend=failure.backend, statuses=PASSES, all=True)
        passes = sorted(query.results(opened, same), key=lambda each: -each.time)
    passing = [runs[each.run_id] for each in passes if each.run_id in runs]
    passed = [commit for run in passing for commit in (run.commit, *run.commits.values())]
    with TemporaryDirectory(prefix="opsweep-bisect-") as scratch:
        run = runs.get(failure.run_id, Run(failure.run_id, failure.time))
        return search(Clone(Path(scratch), Path(top[0]), folder, failure, run, build), bad, good, passed)
