"""Writing selected results to files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from opsweep import query
from opsweep.api.arguments import Place, ResultFilter, selected_results, text
from opsweep.disk import replacing
from opsweep.errors import InputError, unknown
from opsweep.extensions import EXPORTS, extension
from opsweep.model import Selection
from opsweep.query.parquet import write_parquet
from opsweep.runner.pinned import Pinned, add_pinned
from opsweep.store import Store

if TYPE_CHECKING:
    from typing_extensions import Unpack

_T = TypeVar("_T")


class Export(NamedTuple):
    write: Callable[[Store, Selection, Path], int]
    """Returns how many records it wrote."""
    default: Callable[[str | None], Path]
    """Where to write, given the sweeps folder."""


def export(
    what: str,
    output: Place = None,
    *,
    sweeps: Place = None,
    store: Place = None,
    **selected: Unpack[ResultFilter],
) -> tuple[Path, int]:
    """Write selected vectors or results. Returns the file or folder, and how many records went to it."""
    if what not in (*_OURS, *EXPORTS):
        raise unknown("kind of export", what, [*_OURS, *EXPORTS])
    kind: Export = _OURS.get(what) or extension(f"export {what}")
    path = Path(output or kind.default(text(sweeps)))
    with selected_results(store, selected) as (opened, selection):
        return path, kind.write(opened, selection, path)


def not_empty(found: Iterable[_T]) -> Iterator[_T]:
    """An empty selection must not replace a good file with an empty one."""
    rest = iter(found)
    for first in rest:
        return chain([first], rest)
    raise InputError("nothing to export: nothing matches the selection")


def _pinned(store: Store, selection: Selection, path: Path) -> int:
    return add_pinned(path, map(Pinned.of, not_empty(query.results(store, selection))))


def _parquet(store: Store, selection: Selection, path: Path) -> int:
    results = not_empty(query.results(store, selection))
    with replacing(path) as draft:
        return write_parquet(draft, results, store.runs())


_OURS = {
    "pinned": Export(_pinned, lambda _: Path("vectors/pinned.jsonl")),
    "parquet": Export(_parquet, lambda _: Path("results/results.parquet")),
}
