"""What runs were to test, and didn't."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opsweep.model import Problem, Run, Selection
from opsweep.query.standpoint import outdated
from opsweep.store import Count, Filter, Store


class Gap(NamedTuple):
    run_id: str
    module: str
    """Empty if it is the whole run's."""
    text: str


def gaps_of(store: Store, run: Run, selection: Selection) -> list[Gap]:
    """Why the run is not whole, but for modules and suites that the selection leaves out."""
    gaps = []
    for each in run.errors:
        is_selected = (
            selection.has_module(each.module)
            if each.suite is None
            else selection.has(each.module, each.suite)
        )
        if is_selected or not each.module:
            gaps.append(Gap(run.id, each.module, f"run {run.id}: {each}"))
    if run.finished is None:
        gaps.append(Gap(run.id, "", f"run {run.id} has not finished"))
    elif run.planned:
        counted = store.counts(Filter(run_ids=(run.id,)))
        if (size := sum(each.results for each in counted)) < run.planned:
            text = f"run {run.id} has {size:,} of its {run.planned:,} results"
            if shard := run.request.get("shard"):
                text += f": not all of its {shard[1]} shards have finished"
            gaps.append(Gap(run.id, "", text))
        else:
            selected = (each for each in counted if selection.has(each.module, each.suite))
            gaps += [
                Gap(run.id, each.module, f"run {run.id}: {each}") for each in lacking_verdicts(run, selected)
            ]
    return gaps


def mostly_untested(judged: int, unjudged: int) -> bool:
    return unjudged > judged


def lacking_verdicts(run: Run, counted: Iterable[Count], *, whole: bool = True) -> list[Problem]:
    """Where too much is unsupported for a pass: most of the run, or all of a module.

    A shard isn't `whole`, and may by chance have nothing but a module's unsupported vectors.
    """
    if run.request.get("allow_unsupported"):
        return []
    judged, unsupported = Counter[str](), Counter[str]()
    for each in counted:
        if each.status != "NOT_RUN":
            judged[each.module] += each.results
        elif each.kind == "unsupported":
            unsupported[each.module] += each.results
    if mostly_untested(judged.total(), count := unsupported.total()):
        return [Problem(f"{count:,} of {count + judged.total():,} valid vectors reached no verdict")]
    skipped = sorted(unsupported.keys() - judged) if whole else []
    return [Problem("no vector reached a verdict", module) for module in skipped]


def staleness(run: Run) -> list[Gap]:
    """`last` stands for the code as it is, which the last run may not have tested."""
    if why := outdated(run):
        return [Gap(run.id, "", f"run {run.id} tested other code than is here now: {why}; run again")]
    return []


def standing_gaps(store: Store, runs: Sequence[Run], selection: Selection) -> list[Gap]:
    """The gaps of the last of these runs, and those of earlier ones that no later run was asked to fill."""
    gaps: list[Gap] = []
    asked: list[dict] = []
    loaded: set[str] = set()
    for run in reversed(runs):
        scope = run.scope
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


def was_to_skip(run: Run, module: str, suite: str) -> bool:
    """Whether the run was asked for less than the whole suite."""
    scope = run.scope
    names = {name: tuple(scope.pop(name, ())) for name in ("modules", "skip_modules", "suites")}
    chosen = Selection(names["modules"], names["skip_modules"], names["suites"])
    return not chosen.has(module, suite) or bool(scope and run.finished and "shard" not in run.request)
