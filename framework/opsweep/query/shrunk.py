"""The results of `shrink`. They belong to no run, or each would count as a failure in every summary."""

from collections.abc import Collection

from msgspec.structs import replace

from opsweep.model import Result
from opsweep.model.records import NO_RUN
from opsweep.store import Filter, Store
from opsweep.values import dumps, plain


def put_shrunk(store: Store, result: Result) -> None:
    """`result.run_id` is the run of the failure that it came from."""
    extra = plain(result.extra or "{}") | {"shrunk_in": result.run_id}
    store.append([replace(result, run_id=NO_RUN, repeat=0, extra=dumps(extra))])


def shrunk_results(store: Store, vector_ids: Collection[str]) -> dict[str, Result]:
    """How each vector with one of these ids or prefixes failed when a failure was last shrunk to it.

    Each names the run of that failure, whose device and options a replay needs.
    """
    found = store.results(Filter(run_ids=(NO_RUN,), vector_ids=tuple(vector_ids))) if vector_ids else ()
    return {each.vector_id: replace(each, run_id=plain(each.extra)["shrunk_in"]) for each in found}
