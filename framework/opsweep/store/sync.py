"""Copying what one store has and another lacks."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from opsweep.errors import InputError
from opsweep.model import Run, Suite
from opsweep.model.records import NO_RUN
from opsweep.store.base import Filter, Store
from opsweep.store.dropped import archive_deleted, retire_dropped
from opsweep.store.intake import pages, shards_differ

_BATCH = 5000


class Copied(NamedTuple):
    what: Literal["suite", "run"]
    name: str
    size: int
    """Its vectors or results."""


def sync(source: Store, target: Store, run_ids: Collection[str] = ()) -> Iterator[Copied]:
    """Copy everything, or only those runs, and yield each suite and run that needed it."""
    runs = [run for run in source.runs() if not run_ids or run.id in run_ids]
    theirs = {run.id: run for run in target.runs()}
    for run in runs:
        if not (twin := theirs.get(run.id)):
            continue
        # Shards that wrote to stores of their own started apart, yet are parts of one run.
        if not ("shard" in run.request and "shard" in twin.request) and run.started != twin.started:
            raise InputError(f"{source.url} and {target.url} each have a different run named {run.id}")
        if differ := shards_differ(run, twin):
            raise InputError(f"the shards of run {run.id} are not of one run: {differ}")
    if not run_ids:
        yield from _suites(source, target)
    for run in runs:
        yield from _run(source, target, run, theirs.get(run.id))
    if not run_ids:
        target.append(list(source.results(Filter(run_ids=(NO_RUN,)))))
        _retire_dropped(source, target, runs)
        _retire_deleted(source, target, runs)


def _retire_dropped(source: Store, target: Store, runs: list[Run]) -> None:
    """The first run that began after a version was generated is the one that saw it."""
    copied = set(source.suites()) & set(target.suites())
    seen: dict[str, set[tuple[str, str]]] = {}
    for suite in copied:
        later = (run.id for run in runs if run.tag == suite.tag and run.started >= suite.created)
        if not suite.archived and (run_id := next(later, None)):
            seen.setdefault(run_id, set()).add((suite.module, suite.name))
    for run in runs:
        if run.id in seen:
            ran = {(each.module, each.suite) for each in source.counts(Filter(run_ids=(run.id,)))}
            retire_dropped(target, run, seen[run.id] & ran)


def _retire_deleted(source: Store, target: Store, runs: list[Run]) -> None:
    """A suite is gone if the source has archived it, or if it has a later run of everything without it."""
    ours, theirs = source.suites(), target.suites()
    current = {(each.module, each.name, each.tag) for each in ours if not each.archived}
    archived = {(each.module, each.name, each.tag) for each in ours} - current
    for run in {(run.tag, run.project, run.folder): run for run in runs if run.planned}.values():
        is_whole = not (run.scope or run.errors)
        gone, renewed = set[tuple[str, str]](), set[tuple[str, str]]()
        for each in theirs:
            family = (each.module, each.name, each.tag)
            if each.tag == run.tag and (family in archived or (is_whole and family not in current)):
                (gone if each.created < run.started else renewed).add((each.module, each.name))
        retire_dropped(target, run, archive_deleted(target, run, gone - renewed))


def _suites(source: Store, target: Store) -> Iterator[Copied]:
    def family(suite: Suite) -> tuple[str, str, str]:
        return suite.module, suite.name, suite.tag

    stored = target.suites()
    versions = {(family(each), each.digest): each for each in stored}
    current = {family(each): each for each in stored if not each.archived}
    for suite in source.suites():
        twin, rival = versions.get((family(suite), suite.digest)), current.get(family(suite))
        # Of two current versions, the one generated later stays so. Archiving a version keeps its time.
        outdated = rival is not None and rival.created > suite.created
        if twin is None or (suite.created, suite.archived) > (twin.created, twin.archived):
            target.put_suite(replace(suite, archived=suite.archived or outdated), source.vectors(suite))
            yield Copied("suite", f"{suite.module} {suite.name}", suite.size)


def _run(source: Store, target: Store, run: Run, theirs: Run | None) -> Iterator[Copied]:
    chosen = Filter(run_ids=(run.id,))
    if run.finished and run == theirs and set(source.counts(chosen)) == set(target.counts(chosen)):
        return
    if theirs is None:
        # Unfinished until all of it is there, in case this is interrupted.
        target.put_run(replace(run, finished=None))
    size = 0
    for batch in pages(source.results(chosen), _BATCH):
        target.append(batch)
        size += len(batch)
    merged = run if theirs is None else _merged(run, theirs)
    if merged != theirs:
        target.put_run(merged)
    yield Copied("run", run.id, size)


def _merged(ours: Run, theirs: Run) -> Run:
    """A module may be broken on one shard's machine alone. A resumed run has only its latest errors."""
    is_later = bool(ours.finished and ours.finished > (theirs.finished or 0))
    if ours.started != theirs.started:
        errors = list(dict.fromkeys(theirs.errors + ours.errors))
    else:
        errors = ours.errors if is_later else theirs.errors
    planned = max(filter(None, (ours.planned, theirs.planned)), default=None)
    return replace(
        theirs,
        finished=ours.finished if is_later else theirs.finished,
        fingerprints=ours.fingerprints | theirs.fingerprints,
        errors=errors,
        planned=planned,
    )
