"""Shrunk vectors in a store.

One belongs to no run, or it would count as a failure in every summary, for ever. It is an archived version
of its suite with that one vector, whose `shrunk` says how the vector failed.
"""

from collections.abc import Collection

from msgspec.structs import asdict

from opsweep.model import Result, Suite
from opsweep.store import Store
from opsweep.values import dumps, fragment_hash, plain

_KEPT = ("run_id", "vector_id", "backend", "arch", "status", "kind", "data_seed", "message", "pcc", "extra")
_TRACE = 3000


def put_shrunk(store: Store, result: Result) -> None:
    """`result.run_id` is the run of the failure that it came from."""
    fields = asdict(result)
    text = dumps({name: fields[name] for name in _KEPT} | {"trace": result.trace[-_TRACE:]})
    digest = f"{fragment_hash(f'{text}{result.time}'):016x}"
    version = Suite(
        result.module, result.suite, result.tag, digest, 1, 0, created=result.time, archived=True, shrunk=text
    )
    store.put_suite(version, [result.vector])


def shrunk_results(store: Store, vector_ids: Collection[str]) -> dict[str, Result]:
    """How each of these vectors failed when a failure was last shrunk to it."""
    found = {}
    for suite in store.suites():
        if suite.shrunk:
            fields = plain(suite.shrunk)
            for vector in store.vectors(suite) if fields["vector_id"] in vector_ids else ():
                found[vector.id] = Result(
                    **{name: fields[name] for name in (*_KEPT, "trace")},
                    repeat=0,
                    module=suite.module,
                    suite=suite.name,
                    tag=suite.tag,
                    params=vector.params,
                    time=suite.created,
                )
    return found
