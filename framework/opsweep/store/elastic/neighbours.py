"""Other tools that share the indexes. Each registers a module with a `Neighbour` in `opsweep.history`."""

from collections.abc import Collection, Iterator
from importlib.metadata import entry_points
from typing import Protocol

from opsweep.model import Result, Run, Suite, Vector
from opsweep.store.base import Filter
from opsweep.store.elastic.cluster import Cluster, Json
from opsweep.store.elastic.documents import Indexes


class Neighbour(Protocol):
    """Adds the fields that its dashboards know to our documents, and shows its own results as ours."""

    vector_properties: Json
    result_properties: Json
    """The mappings of the fields whose type is fixed."""

    def vector_fields(self, suite: Suite, vector: Vector) -> Json: ...

    def archive_fields(self, archived: bool) -> Json:
        """Those of a vector's fields that change when its suite is archived."""

    def result_fields(self, result: Result, run: Run | None) -> Json: ...

    def runs(self) -> list[Run]: ...

    def has_run(self, run_id: str) -> bool: ...

    def remove_run(self, run_id: str) -> None: ...

    def names(self) -> set[tuple[str, str, str, str]]: ...

    def may_match(self, chosen: Filter) -> bool: ...

    def results(self, chosen: Filter, taken_over: Collection[tuple[str, str]]) -> Iterator[Result]:
        """`taken_over` are the modules and suites that have results of opsweep's."""


def find_neighbours(cluster: Cluster, indexes: Indexes) -> list[Neighbour]:
    return [each.load().Neighbour(cluster, indexes) for each in entry_points(group="opsweep.history")]
