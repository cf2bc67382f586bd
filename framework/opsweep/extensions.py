"""Where the core meets other tools' flags and files. It knows them by name, and imports them on demand.

This is a table and not entry points, since reading those would slow `--help` down.
"""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opsweep.model import Selection
    from opsweep.store import Store

_TARGETS = {
    "generate options": "opsweep.tenstorrent.ttmetal.options:generator",
    "run options": "opsweep.tenstorrent.ttmetal.options:runner",
    "files of a run": "opsweep.tenstorrent.ttmetal.origin:FileRun",
    "foreign ids": "opsweep.tenstorrent.ttmetal.hashes:with_our_ids",
    "import": "opsweep.tenstorrent.ttmetal.importer:import_files",
    "export vectors_export": "opsweep.tenstorrent.ttmetal.exports:VECTORS",
    "export results_export": "opsweep.tenstorrent.ttmetal.exports:RESULTS",
}
EXPORTS = {
    "vectors_export": "vectors for tt-metal's runner, one file per module",
    "results_export": "results as tt-metal's runner writes them",
}
"""Further kinds for `export`, each with its line of help."""


def extension(name: str) -> Any:
    return resolve_name(_TARGETS[name])


def with_our_ids(store: Store, selection: Selection) -> Selection:
    """Lets a vector be named by another tool's id, which is longer than any of ours."""
    from opsweep.store.base import ID_LENGTH

    if any(len(each) > ID_LENGTH for each in selection.vector_ids):
        return extension("foreign ids")(store, selection)
    return selection
