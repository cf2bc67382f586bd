"""Taking the results of vectors that have left their suites out of the default views."""

import math
from collections.abc import Collection, Iterable

from opsweep.model import Run, Suite
from opsweep.store.base import Filter, Store


def retire_dropped(store: Store, witness: Run, suites: Collection[tuple[str, str]]) -> None:
    """`witness` has seen that these suites, by module and name, are as the store now has them under its tag.

    It speaks only for its own project, and not for a later commit, which may have vectors that it lacks.
    """
    families: dict[tuple[str, str], list[Suite]] = {}
    for each in store.suites() if suites else ():
        if each.tag == witness.tag and (each.module, each.name) in suites:
            families.setdefault((each.module, each.name), []).append(each)
    changed = {key: versions for key, versions in families.items() if any(each.archived for each in versions)}
    if not changed:
        return
    runs = {run.id: run for run in store.runs() if witness.speaks_for(run)}
    holders: dict[tuple[str, str], list[Run]] = {}
    for run_id, module, suite in store.holders():
        if run_id in runs and (module, suite) in changed:
            holders.setdefault((module, suite), []).append(runs[run_id])
    for key, holding in holders.items():
        _retire(store, changed[key], holding)


def _retire(store: Store, versions: list[Suite], holders: list[Run]) -> None:
    current = next((each for each in versions if not each.archived), None)
    # A vector that a sample leaves out is still one of its suite.
    if current and current.thinning:
        return
    since = current.created if current else math.inf
    if not (earlier := [run for run in holders if run.started < since]):
        return
    module, name = versions[0].module, versions[0].name
    kept = _ids(store, [current] if current else [])
    once_held: set[str] = set()
    for run in earlier:
        held = store.results(Filter((module,), (name,), run_ids=(run.id,), latest=True))
        gone = {each.vector_id for each in held} - kept
        # A pinned or shrunk vector that was never in the suite hasn't left it.
        if gone and "thinning" not in run.request:
            once_held = once_held or _ids(store, (each for each in versions if each.archived))
            gone &= once_held
        if gone:
            store.retire(run.id, module, gone)


def _ids(store: Store, versions: Iterable[Suite]) -> set[str]:
    return {vector.id for each in versions for vector in store.vectors(each)}
