"""The runs that a report answers for."""

from opsweep import query
from opsweep.model import Run, Selection
from opsweep.store import Store


def judged_runs(store: Store, selection: Selection) -> list[Run]:
    """The named run, or this project's under this tag. Where that has none, those of the newest run's tag."""
    if selection.run_id:
        return [query.find_run(store, selection.run_id, selection.tag)]
    runs = store.runs()
    if ours := query.own_runs(runs, selection.tag):
        return ours
    foreign = set(query.foreign_runs(runs))
    runs = [run for run in runs if run.id not in foreign and selection.tag in (None, run.tag)]
    return [run for run in runs if run.tag == runs[-1].tag and run.is_of(runs[-1].project)]


def find_gaps(store: Store, selection: Selection) -> list[query.Gap]:
    return query.standing_gaps(store, judged_runs(store, selection), selection)
