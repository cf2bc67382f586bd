"""Filling, copying and pruning stores."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from opsweep.api.arguments import Names, Place, check_above, listed
from opsweep.errors import InputError, unknown
from opsweep.extensions import extension
from opsweep.query import find_run, run_record
from opsweep.settings import settings
from opsweep.store import Filter, Store, open_store
from opsweep.store.retention import old_runs, parse_age
from opsweep.store.spool import deliver
from opsweep.store.sync import sync as copy_store

log = logging.getLogger("opsweep")
Records = list[dict[str, Any]]


def import_files(paths: Place | Sequence[Place], *, tag: str | None = None, store: Place = None) -> Records:
    """Store another tool's vectors and results, from files or folders. Returns a record for each file."""
    files = list(map(Path, listed(paths)))
    return list(map(vars, extension("import")(files, lambda: open_store(store, create=True), tag)))


def sync(
    source: Place = None,
    target: Place = None,
    *,
    run_id: Names = (),
    spool: Place = None,
    store: Place = None,
) -> dict[str, Any]:
    """Copy what `target` lacks from `source`, or without them deliver spooled results. Returns the counts."""
    urls = listed([source, target])
    if len(urls) == 1 or not all(urls):
        raise InputError("give both SOURCE and TARGET, or neither")
    if (urls and (store or spool)) or (run_id and not urls):
        raise InputError("--run-id goes with SOURCE and TARGET; --store, --elastic and --spool go without")
    if not urls:
        with open_store(store, deliver=False) as opened:
            return {"store": opened.url, "delivered": deliver(opened, Path(spool or opened.spool))}
    source, target = (settings().elastic.get(each, each) for each in urls)
    sizes: dict[str, list[int]] = {"suite": [], "run": []}
    with open_store(source) as giving:
        chosen = [find_run(giving, each).id for each in listed(run_id)]
        with open_store(target, create=True) as taking:
            if giving.spool == taking.spool:
                raise InputError("SOURCE and TARGET are the same store")
            for each in copy_store(giving, taking, chosen):
                sizes[each.what].append(each.size)
                if each.what == "run":
                    log.info(f"run {each.name}: {each.size:,} {'result' if each.size == 1 else 'results'}")
    suites, runs = sizes.values()
    return {"suites": len(suites), "vectors": sum(suites), "runs": len(runs), "results": sum(runs)}


def prune(
    *,
    older_than: str | None = None,
    keep: int | None = None,
    run_id: Names = (),
    tag: str | None = None,
    dry_run: bool = False,
    confirm: Callable[[Records, str], object] | None = None,
    store: Place = None,
) -> Records:
    """Delete the runs that meet every argument, and return a record for each.

    `confirm` first gets those records and the store's URL. Unless it returns true, nothing is deleted.
    """
    if older_than is None and keep is None and not run_id:
        raise InputError("say which runs: --older-than, --keep or --run-id")
    check_above(-1, keep=keep)
    age = None if older_than is None else parse_age(older_than)
    with open_store(store) as opened:
        runs, named = opened.runs(), {find_run(opened, each, tag).id for each in listed(run_id)}
        if tag is not None and tag not in (tags := {run.tag for run in runs}):
            raise unknown("tag", tag, tags, f"in {opened.url}")
        doomed: Records = [
            run_record(run) | {"results": _size(opened, run.id, False), "latest": _size(opened, run.id, True)}
            for run in old_runs(runs, age, keep or 0)
            if tag in (None, run.tag) and (not named or run.id in named)
        ]
        if dry_run or not doomed:
            return doomed
        if confirm and not confirm(doomed, opened.url):
            return []
        for each in doomed:
            opened.remove_run(each["run_id"])
        return doomed


def _size(store: Store, run_id: str, latest: bool) -> int:
    return sum(each.results for each in store.counts(Filter(run_ids=(run_id,), latest=latest)))
