"""Keeping the `latest` flag true to `opsweep.store.standing`, without transactions.

Each writer looks for rivals only after its own results can be found. So of two that write at once, at least
one sees both.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain

from opsweep.model import Run
from opsweep.store.elastic.cluster import Cluster, Json, Write
from opsweep.store.elastic.documents import digest
from opsweep.store.elastic.filters import IN_A_RUN, all_of, among
from opsweep.store.standing import Contender, wrongly_flagged

ORDER = {
    "opsweep.time": "double",
    "opsweep.vector_id": "keyword",
    "opsweep.run_id": "keyword",
    "opsweep.repeat": "long",
}


def columns(cluster: Cluster, index: str, query: Json, names: Sequence[str]) -> Iterator[list[tuple]]:
    """Pages of these fields' values, oldest result first. The server unpacks no document for them."""
    fields = [f"opsweep.{name}" for name in names]
    for page in cluster.hits(index, query, ORDER, docvalue_fields=fields, stored_fields="_none_"):
        yield [tuple(hit["fields"].get(field, [None])[0] for field in fields) for hit in page]


def settle(
    cluster: Cluster, index: str, ids: Collection[str], contenders: Json, run_of: Callable[[str], Run | None]
) -> None:
    """Set the flag on those results of these vectors that match `contenders`, as if there were no others."""
    query = all_of(among("vector_id", ids), contenders, IN_A_RUN)
    found = list(map(Contender._make, chain.from_iterable(columns(cluster, index, query, Contender._fields))))
    runs = {name: run for name in {each.run_id for each in found} if (run := run_of(name))}
    changes = [
        Write(
            "update",
            index,
            digest(each.run_id, each.vector_id, each.repeat),
            {"doc": {"opsweep": {"latest": not each.latest}}},
        )
        for each in wrongly_flagged(found, runs)
    ]
    cluster.bulk(changes, tolerated=[404])
