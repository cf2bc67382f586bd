"""When a vector began to fail."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from opsweep.model import Result, Run
from opsweep.project import git
from opsweep.query.standpoint import Standpoint

_Case = tuple[str, str, str]


class Onset(NamedTuple):
    first_bad: Run
    last_good: Run | None
    untested: int | None
    """How many commits lie between the two; None if git can't tell."""


def find_onsets(results: Iterable[Result], runs: Sequence[Run]) -> dict[_Case, Onset]:
    """For each vector that still fails on a backend and architecture, where its unbroken failing starts.

    Runs go in the order of their commits where that is known, as a bisection runs old ones later. Those of
    other branches don't count, and nor do passes with edits that were discarded.
    """
    by_id = {run.id: run for run in runs}
    verdicts: dict[_Case, dict[str, list[Result]]] = {}
    results = [each for each in results if each.status != "NOT_RUN" and each.run_id in by_id]
    if not results:
        return {}
    ids = {each.run_id for each in results}
    point = Standpoint([run for run in runs if run.id in ids])
    for each in results:
        if not point.is_aside(by_id[each.run_id], passed=not each.failed):
            by_run = verdicts.setdefault((each.vector_id, each.backend, each.arch), {})
            by_run.setdefault(each.run_id, []).append(each)
    commits = {run.commit for run in runs if run.commit.isalnum()}
    oldest_first = ("rev-list", "--topo-order", "--reverse", "--ignore-missing", "--stdin")
    place = {commit: at for at, commit in enumerate(git(*oldest_first, given=commits) if commits else ())}

    @cache
    def between(good: str, bad: str) -> int | None:
        if good not in place or bad not in place:
            return None
        return max(len(git("rev-list", f"{good}..{bad}", "--")) - 1, 0)

    onsets = {}
    for case, by_run in verdicts.items():
        order = sorted((by_id[name] for name in by_run), key=lambda run: run.started)
        if all(run.commit in place for run in order):
            order.sort(key=lambda run: place[run.commit])
        elif all(run.commit in run.commit_order for run in order):
            order.sort(key=lambda run: run.commit_order[run.commit])
        good = _last_good(order, by_run)
        if good + 1 < len(order):
            bad, before = order[good + 1], order[good] if good >= 0 else None
            onsets[case] = Onset(bad, before, between(before.commit, bad.commit) if before else None)
    return onsets


def _last_good(order: Sequence[Run], by_run: dict[str, list[Result]]) -> int:
    """The place of the last run after which no failure stood, or -1."""
    good, failing = -1, list[Result]()
    runs = {run.id: run for run in order}
    for at, run in enumerate(order):
        seeds = {None, *(each.data_seed for each in by_run[run.id])}
        failing = [
            each for each in failing if each.data_seed not in seeds or not run.speaks_for(runs[each.run_id])
        ]
        # As in the default views, any later verdict takes the place of an expected failure.
        failing = [each for each in failing if each.status != "XFAIL"]
        failing += [each for each in by_run[run.id] if each.failed]
        if not failing:
            good = at
    return good


def onset_fields(result: Result, onsets: dict[_Case, Onset]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    bad, good, untested = onsets.get((result.vector_id, result.backend, result.arch), (None, None, None))
    for name, run in (("first_bad", bad), ("last_good", good)):
        fields[f"{name}_run"] = run.id if run else None
        commit = run.commit if run and run.commit else None
        fields[f"{name}_commit"] = f"{commit}-dirty" if run and commit and run.dirty else commit
    return fields | {"untested_commits": untested}
