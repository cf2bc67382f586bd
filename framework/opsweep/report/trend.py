"""The totals of the recent runs."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from opsweep import query
from opsweep.model import Run, Selection
from opsweep.query.records import timestamp
from opsweep.store import Count, Store

MAX_RUNS = 30
_SECONDS = 2.0
"""Counting stops after this long, so that years of nightly runs cost no more than a few."""
_AT_LEAST = 5


@dataclass(frozen=True)
class RunTotals:
    run: Run
    counts: list[Count]

    @property
    def started(self) -> str:
        return str(timestamp(self.run.started))[:16].replace("T", " ")

    @cached_property
    def totals(self) -> dict[str, Any]:
        return query.tally(self.counts)

    @property
    def by_backend(self) -> dict[str, dict[str, Any]]:
        backends = sorted({each.backend for each in self.counts})
        return {name: query.tally(each for each in self.counts if each.backend == name) for name in backends}


def recent_runs(store: Store, selection: Selection) -> tuple[list[RunTotals], int]:
    """The runs with selected results, oldest first, and how many earlier runs were not looked at.

    If the selection names a run, they lead up to that one, under its tag.
    """
    runs = store.runs()
    foreign = set(query.foreign_runs(runs))
    if selection.run_id:
        last = query.find_run(store, selection.run_id, selection.tag)
        runs = [run for run in runs[: runs.index(last) + 1] if run.tag == last.tag]
        runs = [run for run in runs if run.is_of(last.project)]
    else:
        runs = [run for run in runs if run.id not in foreign]
    found: list[RunTotals] = []
    deadline = time.monotonic() + _SECONDS
    while runs and len(found) < MAX_RUNS and (len(found) < _AT_LEAST or time.monotonic() < deadline):
        run = runs.pop()
        if counted := query.counts(store, replace(selection, run_id=run.id)):
            found.append(RunTotals(run, counted))
    return found[::-1], len(runs)
