"""Vectors, suites and modules that the sweeps no longer have."""

from collections.abc import Collection

from msgspec.structs import replace

from opsweep.modules import SweepFolder
from opsweep.modules.folder import bundled_folder
from opsweep.project import project_name, working_tree
from opsweep.store import Store
from opsweep.store.dropped import archive_deleted, retire_dropped


def retire_departed(store: Store, folder: SweepFolder, tag: str, seen: Collection[tuple[str, str]]) -> None:
    """`seen` are the suites, by module and name, that have just been generated or found to be gone."""
    stored, names = [each for each in store.suites() if each.tag == tag], set(folder.names())
    orphans = {(each.module, each.name) for each in stored if each.module not in names}
    if not orphans and not any(each.archived for each in stored):
        return
    code = working_tree(None if folder.path == bundled_folder().resolve() else str(folder.path)).code
    witness = replace(code, tag=tag, project=project_name(), folder=str(folder.path))
    retire_dropped(store, witness, {*seen, *archive_deleted(store, witness, orphans)})
