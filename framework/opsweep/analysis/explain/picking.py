"""Choosing the one failure that a selection means."""

from typing import NamedTuple

from msgspec.structs import replace

from opsweep.errors import InputError
from opsweep.model import FAILURES, Result, Selection
from opsweep.query import results
from opsweep.runner import Request
from opsweep.store import Store


class Picked(NamedTuple):
    result: Result
    others: bool
    """Whether the selection holds more failures."""
    device: str | None
    """The `--device` of its run."""

    @property
    def notice(self) -> str:
        """What to tell the user when there are `others`."""
        return f"Several failures match. This is {self.result.vector_id}; --vector-id picks another."


def pick_failure(store: Store, selection: Selection, verb: str = "explain") -> Picked:
    """The first selected failure. Unexpected ones come before expected ones."""
    for statuses in (FAILURES, ("XFAIL",)):
        wanted = tuple(each for each in statuses if each in (selection.statuses or statuses))
        if wanted and (found := list(results(store, replace(selection, statuses=wanted), 2))):
            runs = [each for each in store.runs() if each.id == found[0].run_id]
            return Picked(found[0], len(found) > 1, Request.of(runs[0]).device if runs else None)
    for other in results(store, selection, 1):
        raise InputError(
            f"nothing to {verb}: no selected result is a failure ({other.vector_id} is {other.status})"
        )
    raise InputError(f"nothing to {verb}: {store.url} has no result that matches; run the sweep first")
