"""The kinds of `opsweep export` that write tt-metal's files."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from opsweep import query
from opsweep.api.exports import Export, not_empty
from opsweep.model import Selection, Vector
from opsweep.modules import find_folder
from opsweep.settings import settings
from opsweep.store import Store
from opsweep.tenstorrent.ttmetal.checkout import export_folder
from opsweep.tenstorrent.ttmetal.results_export import write_results
from opsweep.tenstorrent.ttmetal.vectors_export import write_vectors


def _results(store: Store, selection: Selection, folder: Path) -> int:
    return write_results(folder, not_empty(query.results(store, selection)), store.runs())


def _vectors(store: Store, selection: Selection, folder: Path) -> int:
    vectors: Iterable[Vector]
    by_results = ("run_id", "data_seed", "backend", "statuses", "kinds", "thresholds")
    if any(getattr(selection, name) not in (None, ()) for name in by_results):
        found = {
            each.vector_id: replace(each.vector, invalid=each.message if each.kind == "invalid" else None)
            for each in query.results(store, selection)
        }
        vectors = sorted(found.values(), key=lambda each: (each.module, each.suite))
    else:
        vectors = _once(vector for vector, _ in query.stored_vectors(store, selection))
    return write_vectors(folder, not_empty(vectors), selection.tag or settings().tag)


def _once(vectors: Iterable[Vector]) -> Iterator[Vector]:
    """Several tags may hold one vector."""
    for _, of_suite in groupby(vectors, lambda each: (each.module, each.suite)):
        seen = set()
        for vector in of_suite:
            if vector.id not in seen:
                seen.add(vector.id)
                yield vector


VECTORS = Export(_vectors, lambda sweeps: export_folder(find_folder(sweeps), "vectors_export"))
RESULTS = Export(_results, lambda sweeps: export_folder(find_folder(sweeps), "results_export"))
