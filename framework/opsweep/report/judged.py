"""The runs that a report answers for."""

from collections.abc import Callable
from functools import cache

from msgspec.structs import replace

from opsweep import query
from opsweep.model import FAILURES, Run, Selection
from opsweep.project import project_name
from opsweep.store import Store


def judged_runs(store: Store, selection: Selection) -> list[Run]:
    """The named run, or this project's under this tag. Where that has none, those of the newest run's tag."""
    if selection.run_id:
        return [query.find_run(store, selection.run_id, selection.tag)]
    runs = store.runs()
    if ours := query.own_runs(runs, selection.tag):
        return query.up_to_here(ours)
    foreign = set(query.foreign_runs(runs))
    runs = [run for run in runs if run.id not in foreign and selection.tag in (None, run.tag)]
    return [run for run in runs if run.tag == runs[-1].tag and run.is_of(runs[-1].project)]


def find_gaps(store: Store, selection: Selection) -> list[query.Gap]:
    """Why the selected results may look better than things are."""
    runs = judged_runs(store, selection)
    gaps = query.standing_gaps(store, runs, selection)
    if runs and selection.run_id in (None, "last"):
        gaps += query.staleness(runs[-1])
    if runs and not selection.run_id and not runs[-1].is_of(project := project_name()):
        text = f"these are the results of project {runs[-1].project!r}; {project!r} has none here"
        gaps.append(query.Gap(runs[-1].id, "", text))
    if selection.run_id and (count := _uncleared(store, runs[0], selection)):
        text = f"run {runs[0].id} has not cleared {count:,} failure(s) of earlier runs"
        gaps.append(query.Gap(runs[0].id, "", text))
    return gaps


def outdated_by_id(store: Store, selection: Selection) -> Callable[[str], str]:
    """How the code here differs from that of a run. A run that is named answers for its own code."""
    runs = {run.id: run for run in store.runs()} if selection.run_id in (None, "last") else {}
    return cache(lambda name: query.outdated(runs[name]) if name in runs else "")


def _uncleared(store: Store, run: Run, selection: Selection) -> int:
    if not (chosen := query.resolve(store, selection)):
        return 0
    earlier = tuple(each.id for each in query.runs_before(store.runs(), run))
    failures = replace(query.seen_from(store, chosen, run), run_ids=earlier, statuses=FAILURES, latest=True)
    counted = store.counts(failures) if earlier else []
    return sum(each.results for each in counted if each.backend in run.backend.split(","))
