"""Reading stored results."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from opsweep import query
from opsweep.api.arguments import Place, ResultFilter, check_above, selected_results
from opsweep.errors import unknown
from opsweep.query.views import VIEWS

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import Unpack


def results(store: Place = None, **selected: Unpack[ResultFilter]) -> pd.DataFrame:
    """Stored results, with one row per result and one column per axis."""
    with selected_results(store, selected) as (opened, selection):
        return query.frame(query.results(opened, selection))


def records(
    view: str = "summary", *, limit: int = 0, store: Place = None, **selected: Unpack[ResultFilter]
) -> Iterator[dict[str, Any]]:
    """A view of `opsweep query`, read as it is iterated. A `limit` of 0 is none."""
    if view not in VIEWS:
        raise unknown("view", view, VIEWS)
    check_above(-1, limit=limit)
    with selected_results(store, selected) as (opened, selection):
        yield from islice(VIEWS[view](opened, selection, limit or None), limit or None)
