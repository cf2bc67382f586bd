"""The views of `opsweep query`, as plain records. `limit` is how many the caller will read at most."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from opsweep.model import FAILURES, Selection
from opsweep.query.history import find_onsets, onset_fields
from opsweep.query.lookup import find_vectors, stored_vectors
from opsweep.query.records import result_record, run_record, vector_record
from opsweep.query.selected import counts, counts_by_run, results, summary, tally
from opsweep.store import Store

Records = Iterable[dict[str, Any]]


def _summary(store: Store, selection: Selection, _limit: int | None) -> Records:
    return summary(counts(store, selection))


def _failures(store: Store, selection: Selection, limit: int | None) -> Records:
    return _detail(store, replace(selection, statuses=selection.statuses or FAILURES), limit)


def _detail(store: Store, selection: Selection, limit: int | None) -> Records:
    return map(result_record, results(store, selection, limit))


def _with_runs(store: Store, records: Records) -> Iterator[dict[str, Any]]:
    runs = {run.id: run for run in store.runs()}
    for record in records:
        run = runs.get(record["run_id"])
        yield record | {name: getattr(run, name, "") for name in ("commit", "host", "versions")}


def _result(store: Store, selection: Selection, limit: int | None) -> Records:
    return _with_runs(store, _detail(store, selection, limit))


def _history(store: Store, selection: Selection, _limit: int | None) -> Records:
    found = sorted(results(store, replace(selection, all=True)), key=lambda each: (each.vector_id, each.time))
    # With only some of a vector's results in view, its first failure can't be told.
    whole = not (selection.statuses or selection.kinds or selection.thresholds or selection.run_id)
    onsets = find_onsets(found, store.runs()) if whole else {}
    return _with_runs(store, (result_record(each) | onset_fields(each, onsets) for each in found))


def _vector(store: Store, selection: Selection, limit: int | None) -> Iterator[dict[str, Any]]:
    suite_fields = ("modules", "skip_modules", "suites", "tag", "vector_ids", "where", "all")
    if selection != Selection(**{name: getattr(selection, name) for name in suite_fields}):
        # Conditions on results pick the vectors of those results.
        by_id = {each.vector_id: each for each in results(store, selection)}
        for each in by_id.values():
            yield vector_record(
                replace(each.vector, invalid=each.message if each.kind == "invalid" else None), None
            )
        return
    loose = {each.id: each for each in find_vectors(store, selection)} if selection.vector_ids else {}
    for vector, suite in stored_vectors(store, selection):
        loose.pop(vector.id, None)
        yield vector_record(vector, suite)
    yield from (vector_record(vector, None) for vector in loose.values())


def _runs(store: Store, selection: Selection, _limit: int | None) -> Iterator[dict[str, Any]]:
    narrowed = replace(selection, run_id=None, all=False) != Selection()
    for run, counted in counts_by_run(store, selection):
        if counted or not narrowed:
            yield run_record(run) | tally(counted)


VIEWS: dict[str, Callable[[Store, Selection, int | None], Records]] = {
    "summary": _summary,
    "failures": _failures,
    "detail": _detail,
    "vector": _vector,
    "result": _result,
    "history": _history,
    "runs": _runs,
}
