"""Keeping the `latest` flag true to `Filter.latest`, without transactions.

Each writer looks for rivals only after its own results can be found. So of two that write at once, at least
one sees both.
"""

from collections.abc import Collection, Iterator

from opsweep.store.elastic.cluster import Cluster, Json, Write
from opsweep.store.elastic.filters import all_of, among

ORDER = {
    "opsweep.time": "double",
    "opsweep.vector_id": "keyword",
    "opsweep.run_id": "keyword",
    "opsweep.repeat": "long",
}
_NEEDED = [f"opsweep.{name}" for name in ("vector_id", "tag", "backend", "arch", "time", "run_id", "latest")]


def settle(cluster: Cluster, index: str, ids: Collection[str], contenders: Json) -> None:
    """Set the flag on those results of these vectors that match `contenders`, as if there were no others."""
    query = all_of(among("vector_id", ids), contenders)
    hits = cluster.hits(index, query, ORDER, source_includes=_NEEDED)
    records = {hit["_id"]: hit["_source"]["opsweep"] for page in hits for hit in page}
    changes = [
        Write("update", index, key, {"doc": {"opsweep": {"latest": due}}}) for key, due in _wrong(records)
    ]
    cluster.bulk(changes, tolerated=[404])


def _wrong(records: dict[str, Json]) -> Iterator[tuple[str, bool]]:
    """The records come oldest first."""
    winners = {}
    for each in records.values():
        for arch in ("", each["arch"]):
            winners[each["vector_id"], each["tag"], each["backend"], arch] = each["run_id"]
    for key, each in records.items():
        due = winners[each["vector_id"], each["tag"], each["backend"], each["arch"]] == each["run_id"]
        if due != each["latest"]:
            yield key, due
