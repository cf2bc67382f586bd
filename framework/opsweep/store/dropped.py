"""Taking the results of vectors that have left their suites out of the default views."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache

from opsweep.model import FAILURES, Result, Run, Suite
from opsweep.project import is_clone_of
from opsweep.store.base import Filter, Store

_Names = Collection[tuple[str, str]]
"""Suites, each by its module and name."""


def archive_deleted(store: Store, witness: Run, lacking: _Names) -> set[tuple[str, str]]:
    """Of suites that the witness's folder lacks, archives and returns those that are no other folder's."""
    runs = {run.id: run for run in store.runs() if run.tag == witness.tag} if lacking else {}
    deleted, elsewhere = set[tuple[str, str]](), set[tuple[str, str]]()
    is_clone = cache(is_clone_of)
    for run_id, module, suite in store.holders() if lacking else ():
        if (run := runs.get(run_id)) and (module, suite) in lacking:
            # CI checks a project out in many places. A folder that `--sweeps` names may be anyone's.
            is_ours = run.folder == witness.folder
            if not is_ours and run.commit and run.project and not run.request.get("sweeps"):
                is_ours = is_clone(run.folder, run.commit, witness.folder)
            ours = is_ours and witness.speaks_for(run)
            (deleted if ours else elsewhere).add((module, suite))
    deleted -= elsewhere
    for each in store.suites() if deleted else ():
        if each.tag == witness.tag and (each.module, each.name) in deleted and not each.archived:
            store.archive(each)
    return deleted


def retire_dropped(store: Store, witness: Run, suites: _Names) -> None:
    """`witness` has seen that these suites are as the store now has them under its tag.

    It speaks only for its own project, and not for a later commit, which may have vectors that it lacks.
    A failure is retired only if the code that had its vector is gone for good.
    """
    if not (changed := _changed(store, witness.tag, suites)):
        return
    runs = {run.id: run for run in store.runs() if witness.speaks_for(run)}
    holders: dict[tuple[str, str], list[Run]] = {}
    for run_id, module, suite in store.holders():
        if run_id in runs and (module, suite) in changed:
            holders.setdefault((module, suite), []).append(runs[run_id])
    for (module, suite), holding in holders.items():
        if not (earlier := tuple(run.id for run in holding if run.started < _since(changed[module, suite]))):
            continue
        held = store.results(Filter((module,), (suite,), run_ids=earlier, latest=True))
        gone: dict[str, set[str]] = {}
        for each in _departed(store, changed[module, suite], held, runs):
            if each.status not in FAILURES or witness.succeeds(runs[each.run_id]):
                gone.setdefault(each.run_id, set()).add(each.vector_id)
        for run_id, ids in gone.items():
            store.retire(run_id, module, ids)


def departed(store: Store, tag: str, results: Iterable[Result], runs: Mapping[str, Run]) -> Iterator[Result]:
    """Those of a tag's results whose vectors have since left their suites."""
    by_suite: dict[tuple[str, str], list[Result]] = {}
    for each in results:
        by_suite.setdefault((each.module, each.suite), []).append(each)
    for name, versions in _changed(store, tag, by_suite).items():
        since = _since(versions)
        if earlier := [each for each in by_suite[name] if runs[each.run_id].started < since]:
            yield from _departed(store, versions, earlier, runs)


def _changed(store: Store, tag: str, suites: _Names) -> dict[tuple[str, str], list[Suite]]:
    families: dict[tuple[str, str], list[Suite]] = {}
    for each in store.suites() if suites else ():
        if each.tag == tag and (each.module, each.name) in suites:
            families.setdefault((each.module, each.name), []).append(each)
    return {key: versions for key, versions in families.items() if any(each.archived for each in versions)}


def _since(versions: list[Suite]) -> float:
    """Runs that began before this may have had vectors that the suite has lost."""
    if not (current := next((each for each in versions if not each.archived), None)):
        return math.inf
    # A vector that a sample leaves out is still one of its suite.
    return -math.inf if current.thinning else current.created


def _departed(
    store: Store, versions: list[Suite], results: Iterable[Result], runs: Mapping[str, Run]
) -> list[Result]:
    kept = _ids(store, (each for each in versions if not each.archived))
    gone = [each for each in results if each.vector_id not in kept]
    # A pinned or shrunk vector that was never in the suite hasn't left it.
    once_held = _ids(store, (each for each in versions if each.archived)) if gone else set()
    return [each for each in gone if each.vector_id in once_held or "thinning" in runs[each.run_id].request]


def _ids(store: Store, versions: Iterable[Suite]) -> set[str]:
    return {vector.id for each in versions for vector in store.vectors(each)}
