"""Vectors, suites and modules that the sweeps no longer have."""

from collections.abc import Collection
from pathlib import Path

from opsweep.model import Run
from opsweep.modules import SweepFolder
from opsweep.modules.folder import bundled_folder
from opsweep.project import commit_order, project_name
from opsweep.store import Store
from opsweep.store.dropped import retire_dropped


def retire_departed(store: Store, folder: SweepFolder, tag: str, seen: Collection[tuple[str, str]]) -> None:
    """`seen` are the suites, by module and name, that have just been generated or found to be gone."""
    stored, names = [each for each in store.suites() if each.tag == tag], set(folder.names())
    orphans = {(each.module, each.name): each for each in stored if each.module not in names}
    if not orphans and not any(each.archived for each in stored):
        return
    order = commit_order(Path.cwd() if folder.path == bundled_folder().resolve() else folder.path)
    witness = Run("", 0.0, tag=tag, project=project_name(), commit=next(iter(order), ""), commit_order=order)
    runs = {run.id: run for run in store.runs() if run.tag == tag} if orphans else {}
    # A module that this folder lacks may be another folder's.
    deleted, elsewhere = set[tuple[str, str]](), set[tuple[str, str]]()
    for run_id, module, suite in store.holders() if orphans else ():
        if (run := runs.get(run_id)) and (module, suite) in orphans:
            ours = run.folder == str(folder.path) and witness.speaks_for(run)
            (deleted if ours else elsewhere).add((module, suite))
    deleted -= elsewhere
    for each in stored:
        if (each.module, each.name) in deleted and not each.archived:
            store.archive(each)
    retire_dropped(store, witness, {*seen, *deleted})
