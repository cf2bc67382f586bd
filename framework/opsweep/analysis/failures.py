"""The failures that a selection means, for the commands that replay them."""

from msgspec.structs import replace

from opsweep import query
from opsweep.errors import InputError
from opsweep.model import FAILURES, Result, Selection
from opsweep.store import Store


def find_failures(
    store: Store, selection: Selection, verb: str, limit: int = 0, *, passes: bool = False
) -> list[Result]:
    """The unexpected ones, or else the expected ones, each once. With `passes`, any stated status counts."""
    tiers = [
        tuple(each for each in tier if each in (selection.statuses or tier))
        for tier in (FAILURES, ("XFAIL",))
    ]
    if passes and selection.statuses:
        tiers = [tuple(each for each in selection.statuses if each != "NOT_RUN")]
    for statuses in filter(None, tiers):
        if found := _distinct(store, replace(selection, statuses=statuses), limit):
            return found
    for other in query.results(store, replace(selection, statuses=()), 1):
        advice = "; --status PASS takes passes too" if passes else ""
        raise InputError(
            f"nothing to {verb}: no failure matches ({other.vector_id} is {other.status}){advice}"
        )
    raise InputError(f"nothing to {verb}: {store.url} has no result that matches; run the sweep first")


def _distinct(store: Store, selection: Selection, limit: int) -> list[Result]:
    """Several runs may hold one failure. A store answers a bounded query much sooner, so that comes first."""
    found: dict[tuple[object, ...], Result] = {}
    for bound in (limit, None) if limit else (None,):
        for result in query.results(store, selection, bound):
            found.setdefault((result.vector_id, result.backend, result.data_seed), result)
            if len(found) == limit:
                return list(found.values())
        if not found:
            break
    return list(found.values())
