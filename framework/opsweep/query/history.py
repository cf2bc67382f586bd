"""When a vector began to fail."""

import subprocess
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opsweep.model import Result, Run

_Case = tuple[str, str, str]


class Onset(NamedTuple):
    first_bad: Run
    last_good: Run | None


def git(*arguments: str, given: Iterable[str] = ()) -> list[str]:
    """What git says in the current folder, as words; none if there is no git or no repository."""
    try:
        lines = "".join(f"{line}\n" for line in given)
        done = subprocess.run(["git", *arguments], input=lines, capture_output=True, text=True, timeout=30)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return []
    return [] if done.returncode else done.stdout.split()


def find_onsets(results: Iterable[Result], runs: Sequence[Run]) -> dict[_Case, Onset]:
    """For each vector that still fails on a backend and architecture, where its unbroken failing starts.

    Runs go in the order of their commits where git knows them all, as a bisection runs old ones later.
    """
    by_id = {run.id: run for run in runs}
    failed: dict[_Case, dict[str, bool]] = {}
    for each in results:
        if each.status != "NOT_RUN" and each.run_id in by_id:
            by_run = failed.setdefault((each.vector_id, each.backend, each.arch), {})
            by_run[each.run_id] = each.failed or by_run.get(each.run_id, False)
    commits = {run.commit for run in runs if run.commit.isalnum()}
    oldest_first = ("rev-list", "--topo-order", "--reverse", "--ignore-missing", "--stdin")
    place = {commit: at for at, commit in enumerate(git(*oldest_first, given=commits) if commits else ())}
    onsets = {}
    for case, by_run in failed.items():
        order = sorted((by_id[name] for name in by_run), key=lambda run: run.started)
        if all(run.commit in place for run in order):
            order.sort(key=lambda run: place[run.commit])
        good = max((at for at, run in enumerate(order) if not by_run[run.id]), default=-1)
        if good + 1 < len(order):
            onsets[case] = Onset(order[good + 1], order[good] if good >= 0 else None)
    return onsets


def onset_fields(result: Result, onsets: dict[_Case, Onset]) -> dict[str, str | None]:
    fields = {}
    onset = onsets.get((result.vector_id, result.backend, result.arch), (None, None))
    for name, run in zip(Onset._fields, onset, strict=True):
        fields[f"{name}_run"] = run.id if run else None
        commit = run.commit if run and run.commit else None
        fields[f"{name}_commit"] = f"{commit}-dirty" if run and commit and run.dirty else commit
    return fields
