"""What `opsweep export` writes for each kind. Each function returns how many records it wrote."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from opsweep import query
from opsweep.disk import read_text, replacing
from opsweep.errors import InputError
from opsweep.model import Selection, Vector
from opsweep.query.parquet import write_parquet
from opsweep.runner.pinned import Pinned, read_pinned
from opsweep.settings import settings
from opsweep.store import Store
from opsweep.tenstorrent.ttmetal.results_export import write_results
from opsweep.tenstorrent.ttmetal.vectors_export import write_vectors

_T = TypeVar("_T")


def _some(found: Iterable[_T]) -> Iterator[_T]:
    """An empty selection must not replace a good file with an empty one."""
    rest = iter(found)
    for first in rest:
        return chain([first], rest)
    raise InputError("nothing to export: nothing matches the selection")


def _pinned(store: Store, selection: Selection, path: Path) -> int:
    """The file may be under version control, so its lines stay."""
    results = _some(query.results(store, selection))
    before = read_text(path).rstrip() if path.exists() else ""
    seen = {(each.vector.id, each.data_seed, each.backend) for each in read_pinned(path)} if before else set()
    known = len(seen)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write(before and f"{before}\n")
        for result in results:
            if (key := (result.vector_id, result.data_seed, result.backend)) not in seen:
                seen.add(key)
                file.write(f"{Pinned.of(result).line()}\n")
    return len(seen) - known


def _parquet(store: Store, selection: Selection, path: Path) -> int:
    results = _some(query.results(store, selection))
    with replacing(path) as draft:
        return write_parquet(draft, results, store.runs())


def _results(store: Store, selection: Selection, folder: Path) -> int:
    return write_results(folder, _some(query.results(store, selection)), store.runs())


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
    return write_vectors(folder, _some(vectors), selection.tag or settings().tag)


def _once(vectors: Iterable[Vector]) -> Iterator[Vector]:
    """Several tags may hold one vector."""
    for _, of_suite in groupby(vectors, lambda each: (each.module, each.suite)):
        seen = set()
        for vector in of_suite:
            if vector.id not in seen:
                seen.add(vector.id)
                yield vector


KINDS: dict[str, tuple[Callable[[Store, Selection, Path], int], str | None]] = {
    "pinned": (_pinned, "vectors/pinned.jsonl"),
    "parquet": (_parquet, "results/results.parquet"),
    "vectors_export": (_vectors, None),
    "results_export": (_results, None),
}
"""Each kind's writer, and its default path where that is fixed."""
