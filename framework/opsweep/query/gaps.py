"""What runs were to test, and didn't."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from opsweep.model import Run, Selection
from opsweep.store import Filter, Store

_OF_A_MODULE = re.compile(r"module (.+?)(?:, suite '(.*?)')?: ")
_NARROWING = ("failed", "thinning", "vector_files", "origin")


class Gap(NamedTuple):
    run_id: str
    module: str
    """Empty if it is the whole run's."""
    text: str


def gaps_of(store: Store, run: Run, selection: Selection) -> list[Gap]:
    """Why the run is not whole, but for modules and suites that the selection leaves out."""
    gaps = []
    for error in run.errors:
        module, suite = found.groups() if (found := _OF_A_MODULE.match(error)) else ("", None)
        if not module or (selection.has(module, suite) if suite else selection.has_module(module)):
            gaps.append(Gap(run.id, module, f"run {run.id}: {error}"))
    if run.finished is None:
        gaps.append(Gap(run.id, "", f"run {run.id} has not finished"))
    elif run.planned:
        size = sum(each.results for each in store.counts(Filter(run_ids=(run.id,))))
        if size < run.planned:
            text = f"run {run.id} has {size:,} of its {run.planned:,} results"
            if shard := run.request.get("shard"):
                text += f": not all of its {shard[1]} shards have finished"
            gaps.append(Gap(run.id, "", text))
    return gaps


def standing_gaps(store: Store, runs: Sequence[Run], selection: Selection) -> list[Gap]:
    """The gaps of the last of these runs, and those of earlier ones that no later run was asked to fill."""
    gaps: list[Gap] = []
    asked: list[dict] = []
    loaded: set[str] = set()
    for run in reversed(runs):
        scope = _scope(run)
        # An earlier run that never started may have been a slip of the keyboard.
        started = run.planned or not run.errors
        if scope not in asked and (started or run is runs[-1]):
            gaps += [each for each in gaps_of(store, run, selection) if each.module not in loaded]
        if started and not scope:
            break
        if started:
            asked.append(scope)
            loaded.update(run.fingerprints)
    return gaps


def _scope(run: Run) -> dict:
    """What narrowed it; empty for a run of everything."""
    scope = run.request.get("selection", {}) | {name: run.request.get(name) for name in _NARROWING}
    return {name: value for name, value in scope.items() if value and name not in ("tag", "data_seed")}


def was_to_skip(run: Run, module: str, suite: str) -> bool:
    """Whether the run was asked for less than the whole suite."""
    scope = _scope(run)
    names = {name: tuple(scope.pop(name, ())) for name in ("modules", "skip_modules", "suites")}
    chosen = Selection(names["modules"], names["skip_modules"], names["suites"])
    return not chosen.has(module, suite) or bool(scope and run.finished and "shard" not in run.request)
