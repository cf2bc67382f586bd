"""The results that tt-metal's own tools wrote into the same indexes. They are converted as they are read.

They have no runs, so those of one commit and user count as one. They are the latest results of a suite only
until opsweep has run it.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from opsweep.errors import InputError
from opsweep.model import Result, Run
from opsweep.store.base import COMPARISONS, Filter, log
from opsweep.store.elastic.cluster import PAGE, Cluster, Json
from opsweep.store.elastic.documents import Indexes
from opsweep.store.elastic.filters import OURS, all_of, none_of
from opsweep.store.intake import pages
from opsweep.tenstorrent.ttmetal.dashboards import Dashboards

TAG = "tt-metal"
BACKEND = "ttnn"
_THEIRS = none_of(OURS)
_SUITE = ("sweep_name.keyword", "suite_name.keyword")
_RUN = ("git_hash.keyword", "user.keyword")


def _run_id(commit: object, user: object) -> str:
    return f"{TAG}.{commit or 'unknown'}.{user or 'unknown'}"


def _having(values: Json) -> Json:
    terms = [
        none_of({"exists": {"field": field}}) if value is None else {"term": {field: value}}
        for field, value in values.items()
    ]
    return all_of(_THEIRS, *terms)


def _first(field: str, order: str) -> Json:
    return {"top_hits": {"size": 1, "sort": [{field: {"order": order, "unmapped_type": "keyword"}}]}}


def _document(top_hits: Json) -> Json:
    source: Json = top_hits["hits"]["hits"][0]["_source"]
    return source


class Neighbour(Dashboards):
    def __init__(self, cluster: Cluster, indexes: Indexes) -> None:
        self._cluster, self._indexes = cluster, indexes

    def _timestamp(self, index: str) -> str:
        """The field to sort by: a dynamic mapping makes text of it, and an index template may make a date."""
        get_mapping = self._cluster.client.indices.get_field_mapping
        found = self._cluster.call(get_mapping, index=index, fields="timestamp").values()
        mapped = [each["mappings"]["timestamp"]["mapping"]["timestamp"] for each in found if each["mappings"]]
        return "timestamp.keyword" if any(each["type"] == "text" for each in mapped) else "timestamp"

    @cached_property
    def suites(self) -> list[tuple[str, str]]:
        buckets = self._cluster.buckets(self._indexes.all_results, _THEIRS, _SUITE)
        found = [(each["key"][_SUITE[0]], each["key"][_SUITE[1]]) for each in buckets]
        return [(module, suite) for module, suite in found if module and suite]

    @cached_property
    def _runs(self) -> dict[str, tuple[Run, Json]]:
        """By id, each with the query for its documents."""
        if not self.suites:
            return {}
        # Here, as it imports much that a store without such results doesn't need.
        from opsweep.tenstorrent.ttmetal.elastic_records import time

        index, runs = self._indexes.all_results, {}
        field = self._timestamp(index)
        ends = {"first": _first(field, "asc"), "last": _first(field, "desc")}
        for bucket in self._cluster.buckets(index, _THEIRS, _RUN, **ends):
            first, last = _document(bucket["first"]), _document(bucket["last"])
            commit, user = (bucket["key"][name] for name in _RUN)
            run = Run(_run_id(commit, user), time(first), time(last), TAG, BACKEND)
            run = replace(run, host=str(first.get("host", "")), user=user or "", commit=commit or "")
            runs[run.id] = run, _having(bucket["key"])
        return runs

    def has_run(self, run_id: str) -> bool:
        return run_id.startswith(f"{TAG}.") and run_id in self._runs

    def runs(self) -> list[Run]:
        return [run for run, _ in self._runs.values()]

    def remove_run(self, run_id: str) -> None:
        self._cluster.by_query("delete", self._indexes.all_results, self._runs.pop(run_id)[1])

    def names(self) -> set[tuple[str, str, str, str]]:
        return {(module, suite, TAG, BACKEND) for module, suite in self.suites}

    def may_match(self, chosen: Filter) -> bool:
        possible = (
            chosen.tag in (None, TAG) and chosen.backend in (None, BACKEND) and chosen.data_seed is None
        )
        return (
            possible and (not chosen.run_ids or any(map(self.has_run, chosen.run_ids))) and bool(self.suites)
        )

    def results(self, chosen: Filter, taken_over: Collection[tuple[str, str]]) -> Iterator[Result]:
        for module, suite in self.suites:
            if module in (chosen.modules or [module]) and suite in (chosen.suites or [suite]):
                if not chosen.latest:
                    found = self._every(module, suite, chosen.run_ids)
                else:
                    found = iter(() if (module, suite) in taken_over else self._latest(module, suite))
                yield from (each for each in found if _matches(each, chosen))

    def _every(self, module: str, suite: str, run_ids: Collection[str]) -> Iterator[Result]:
        index, of_suite = self._indexes.results(module), dict(zip(_SUITE, (module, suite), strict=True))
        for bucket in self._cluster.buckets(index, _having(of_suite), _RUN):
            if not run_ids or _run_id(*(bucket["key"][name] for name in _RUN)) in run_ids:
                hits = self._cluster.scroll(index, _having(of_suite | bucket["key"]))
                # The newest of a vector is repeat 0, as it is among the latest.
                repeats = Counter[str]()
                for each in reversed(self._converted(module, [hit["_source"] for hit in hits])):
                    yield replace(each, repeat=repeats[each.vector_id])
                    repeats[each.vector_id] += 1

    def _latest(self, module: str, suite: str) -> Collection[Result]:
        index, of_suite = self._indexes.results(module), dict(zip(_SUITE, (module, suite), strict=True))
        last = _first(self._timestamp(index), "desc")
        buckets = self._cluster.buckets(index, _having(of_suite), ["vector_id.keyword"], last=last)
        # Their generator gives an unchanged vector a new id whenever its suite changes.
        found = self._converted(module, [_document(each["last"]) for each in buckets])
        return {each.vector_id: each for each in found}.values()

    def _converted(self, module: str, documents: list[Json]) -> list[Result]:
        """Oldest first."""
        from opsweep.tenstorrent.ttmetal import elastic_records

        vectors: dict[str, Json] = {}
        for ids in pages({str(each.get("vector_id")) for each in documents}, PAGE):
            found = self._cluster.search(
                self._indexes.vectors(module), query={"ids": {"values": ids}}, size=PAGE
            )
            vectors |= {hit["_id"]: hit["_source"] for hit in found["hits"]["hits"]}
        results, problems = [], []
        for each in documents:
            try:
                result = elastic_records.result(each, vectors.get(str(each.get("vector_id"))))
            except InputError as error:
                problems.append(error)
            else:
                run_id = _run_id(each.get("git_hash"), each.get("user"))
                results.append(replace(result, run_id=run_id, tag=TAG, backend=BACKEND))
        if problems:
            log.warning(
                f"warning: left out {len(problems):,} unreadable result(s) of {module}: {problems[0]}"
            )
        return sorted(results, key=attrgetter("time", "vector_id"))


def _matches(result: Result, chosen: Filter) -> bool:
    figures = [(getattr(result, bound.metric), bound) for bound in chosen.thresholds]
    return (
        result.vector_id.startswith(chosen.vector_ids or "")
        and result.run_id in (chosen.run_ids or [result.run_id])
        and result.status in (chosen.statuses or [result.status])
        and result.kind in (chosen.kinds or [result.kind])
        and all(
            figure is not None and COMPARISONS[bound.op](figure, bound.value) for figure, bound in figures
        )
    )
