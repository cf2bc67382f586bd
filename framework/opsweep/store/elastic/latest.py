"""Keeping the `latest` flag true to `Filter.latest`, without transactions.

Each writer looks for rivals only after its own results can be found. So of two that write at once, at least
one sees both.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from opsweep.store.elastic.cluster import Cluster, Json, Write
from opsweep.store.elastic.documents import digest
from opsweep.store.elastic.filters import IN_A_RUN, all_of, among

ORDER = {
    "opsweep.time": "double",
    "opsweep.vector_id": "keyword",
    "opsweep.run_id": "keyword",
    "opsweep.repeat": "long",
}
_NEEDED = ("run_id", "vector_id", "repeat", "tag", "backend", "arch", "latest")


def columns(cluster: Cluster, index: str, query: Json, names: Sequence[str]) -> Iterator[list[tuple]]:
    """Pages of these fields' values, oldest result first. The server unpacks no document for them."""
    fields = [f"opsweep.{name}" for name in names]
    for page in cluster.hits(index, query, ORDER, docvalue_fields=fields, stored_fields="_none_"):
        yield [tuple(hit["fields"][field][0] for field in fields) for hit in page]


def settle(cluster: Cluster, index: str, ids: Collection[str], contenders: Json) -> None:
    """Set the flag on those results of these vectors that match `contenders`, as if there were no others."""
    query = all_of(among("vector_id", ids), contenders, IN_A_RUN)
    found = list(chain.from_iterable(columns(cluster, index, query, _NEEDED)))
    winners = {}
    for run_id, vector_id, _, tag, backend, arch, _ in found:
        winners[vector_id, tag, backend, arch] = winners[vector_id, tag, backend, ""] = run_id
    changes = [
        Write(
            "update", index, digest(run_id, vector_id, repeat), {"doc": {"opsweep": {"latest": not latest}}}
        )
        for run_id, vector_id, repeat, tag, backend, arch, latest in found
        if latest != (winners[vector_id, tag, backend, arch] == run_id)
    ]
    cluster.bulk(changes, tolerated=[404])
