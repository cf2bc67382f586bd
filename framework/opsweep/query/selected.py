"""The results that a selection stands for, one by one or counted."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from msgspec.structs import replace

from opsweep.errors import unknown
from opsweep.model import FAILURES, Result, Run, Selection
from opsweep.query.lookup import find_run, find_vectors, foreign_runs
from opsweep.query.shrunk import shrunk_results
from opsweep.query.standpoint import seen_from
from opsweep.store import Count, Filter, Store
from opsweep.store.base import as_counts, count_key
from opsweep.values import Where

TALLIES = ("total", "passed", "limited", "failed", "xfailed", "xpassed", "not_run")


def results(store: Store, selection: Selection, limit: int | None = None) -> Iterator[Result]:
    """Each vector's latest result, or with a run, a data seed or `all`, every one that matches."""
    chosen, where = resolve(store, selection), Where(selection.where)
    found = _results(store, chosen, where, limit)
    if not chosen or not chosen.vector_ids or chosen.run_ids or chosen.thresholds:
        return found
    return islice(chain(found, _only_shrunk(store, chosen, where)), limit)


def _only_shrunk(store: Store, chosen: Filter, where: Where) -> Iterator[Result]:
    """A shrunk vector has a result when it is asked for by id, until a run has one that says as much."""
    for each in shrunk_results(store, chosen.vector_ids).values():
        ran = store.results(Filter(vector_ids=(each.vector_id,), backend=each.backend, latest=True))
        conditions = (
            not any(other.failed or other.time > each.time for other in ran),
            each.status in (chosen.statuses or [each.status]) and each.kind in (chosen.kinds or [each.kind]),
            chosen.data_seed in (None, each.data_seed) and chosen.tag in (None, each.tag),
            chosen.backend in (None, each.backend) and where.matches(each.params),
        )
        if all(conditions):
            yield each


def counts(store: Store, selection: Selection) -> list[Count]:
    return _counts(store, resolve(store, selection), Where(selection.where))


def counts_by_run(store: Store, selection: Selection) -> Iterator[tuple[Run, list[Count]]]:
    """Newest first."""
    chosen = resolve(store, replace(selection, all=True))
    for run in reversed(store.runs()):
        if chosen and run.id in (chosen.run_ids or [run.id]) and run.id not in chosen.skip_runs:
            yield (
                run,
                _counts(store, replace(chosen, run_ids=(run.id,), latest=False), Where(selection.where)),
            )


def _results(store: Store, chosen: Filter | None, where: Where, limit: int | None = None) -> Iterator[Result]:
    if chosen and where:
        yield from islice((each for each in store.results(chosen) if where.matches(each.params)), limit)
        where.check_names()
    elif chosen:
        yield from store.results(chosen, limit)


def _counts(store: Store, chosen: Filter | None, where: Where) -> list[Count]:
    if chosen and not where:
        return store.counts(chosen)
    return as_counts(Counter(map(count_key, _results(store, chosen, where))))


def tally(counted: Iterable[Count]) -> dict[str, Any]:
    """Totals by what they mean to a user. A pass that the format limits counts as `limited` alone."""
    totals, statuses = dict.fromkeys(TALLIES, 0), Counter[str]()
    for each in counted:
        name = {"PASS": "passed", "XPASS": "xpassed", "XFAIL": "xfailed"}.get(each.status, "not_run")
        name = (
            "failed" if each.status in FAILURES else "limited" if name == "passed" and each.limited else name
        )
        totals[name] += each.results
        totals["total"] += each.results
        statuses[each.status] += each.results
    return {**totals, "statuses": dict(sorted(statuses.items()))}


def summary(counted: Iterable[Count]) -> list[dict[str, Any]]:
    """A `tally` for each module, suite, tag and backend."""
    keys = Count._fields[:4]
    groups: dict[tuple, list[Count]] = {}
    for each in counted:
        groups.setdefault(each[: len(keys)], []).append(each)
    return [dict(zip(keys, key, strict=True)) | tally(group) for key, group in sorted(groups.items())]


def resolve(store: Store, selection: Selection) -> Filter | None:
    """The selection in exact names; None if it leaves nothing. A name that the store lacks is an error."""
    modules: list[str] = []
    if selection.modules or selection.skip_modules or selection.suites or selection.tag or selection.backend:
        with_results = store.names()
        known = {each[:3] for each in with_results}
        known |= {(each.module, each.name, each.tag) for each in store.suites()}
        modules = selection.pick_modules({module for module, _, _ in known}, f"in {store.url}")
        selection.check_suites(suite for module, suite, _ in known if module in modules)
        for what, name, names in [
            ("tag", selection.tag, {tag for _, _, tag in known}),
            ("backend", selection.backend, {backend for *_, backend in with_results}),
        ]:
            if name and name not in names:
                raise unknown(what, name, names, f"in {store.url}")
        if not modules:
            return None
    chosen = Filter(
        modules=tuple(modules) if selection.modules or selection.skip_modules else (),
        suites=selection.suites,
        vector_ids=tuple(each.id for each in find_vectors(store, selection)) if selection.vector_ids else (),
        run_ids=(find_run(store, selection.run_id, selection.tag).id,) if selection.run_id else (),
        data_seed=selection.data_seed,
        tag=selection.tag,
        backend=selection.backend,
        statuses=selection.statuses,
        kinds=selection.kinds,
        thresholds=selection.thresholds,
        latest=not (selection.all or selection.run_id or selection.data_seed is not None),
        skip_runs=() if selection.run_id else foreign_runs(store.runs()),
    )
    return seen_from(store, chosen) if chosen.latest else chosen
