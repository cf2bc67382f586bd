"""The store's operations, as requests."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from opsweep.errors import InputError, unknown
from opsweep.model import FAILURES, Result, Run, Suite, Vector
from opsweep.model.records import NO_RUN
from opsweep.store.addresses import Address
from opsweep.store.base import Count, Filter, NoStore, Store, as_counts, count_key
from opsweep.store.elastic import documents
from opsweep.store.elastic.cluster import PAGE, Cluster, Json, Write
from opsweep.store.elastic.documents import (
    RECORD_MAPPINGS,
    RESULT_MAPPINGS,
    VECTOR_MAPPINGS,
    digest,
    with_properties,
)
from opsweep.store.elastic.filters import all_of, among, any_of, equal, none_of, of_results, starts_with
from opsweep.store.elastic.latest import ORDER, columns, settle
from opsweep.store.elastic.neighbours import find_neighbours
from opsweep.store.intake import admitted, identity, pages, storable_run
from opsweep.store.upgrade import read_run, shrunk_result

_Record = TypeVar("_Record", Run, Suite)
_FIRST_ANSWER = 5.0
_BY_KEY = {"key": "keyword"}
_CONFLICT, _BAD_DOCUMENT = 409, 400
_KEEP_THE_HIGHER = """
def ours = params.document.opsweep; def theirs = ctx._source.opsweep;
boolean fails = ours.status.startsWith('FAIL');
if (fails == theirs.status.startsWith('FAIL') ? ours.time > theirs.time : fails) {
    ctx._source.clear(); ctx._source.putAll(params.document);
} else { ctx.op = 'noop'; }"""
_RETIRE = "ctx._source.opsweep.latest = false"
_SET_STATUS = "ctx._source.putAll(params.fields); ctx._source.opsweep.archived = params.archived"


class ElasticStore(Store):
    def __init__(self, url: str, create: bool) -> None:
        address = Address.parse(url)
        for name in address.options.keys() - {"prefix"}:
            raise unknown("option", name, ["prefix"], "in the store's URL")
        prefix = address.options.get("prefix", documents.DEFAULT_PREFIX)
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", prefix):
            raise InputError(f"an index prefix takes lower-case letters, digits and _.- but not {prefix!r}")
        self._cluster, self._indexes = Cluster(address), documents.Indexes(prefix)
        self._neighbours = others = find_neighbours(self._cluster, self._indexes)
        self._vector_mappings = with_properties(VECTOR_MAPPINGS, (each.vector_properties for each in others))
        self._result_mappings = with_properties(RESULT_MAPPINGS, (each.result_properties for each in others))
        self._runs: dict[str, Run | None] = {}
        self.url = self._cluster.url
        try:
            self._check_format(create)
        except BaseException:
            self.close()
            raise

    def _check_format(self, create: bool) -> None:
        # A search, as a team's account may have no right to ask about the cluster.
        search = self._cluster.client.options(request_timeout=_FIRST_ANSWER).search
        query = {"ids": {"values": ["format"]}}
        answer = self._cluster.call(
            search, pauses=(0.2, 0.5, 1), index=self._indexes.records, query=query, ignore_unavailable=True
        )
        if hits := answer["hits"]["hits"]:
            if (found := hits[0]["_source"]["record"]["version"]) > documents.FORMAT:
                raise InputError(
                    f"{self.url} was made by a newer opsweep (format {found}; this one knows up to "
                    f"{documents.FORMAT}); upgrade opsweep"
                )
            if found < documents.FORMAT:
                with suppress(InputError):  # an account that may only read leaves it to another
                    if found == 1:
                        self._upgrade()
                    self._put_records("format", {"format": {"version": documents.FORMAT}})
        elif create:
            self._put_records("format", {"format": {"version": documents.FORMAT}})
        elif not self._cluster.any(self._indexes.all_results, {"match_all": {}}):
            raise NoStore(self.url)

    def _upgrade(self) -> None:
        """Safe to interrupt and repeat. Results stay as they are, and are upgraded as they are read."""
        index = self._indexes.records
        for hit in chain.from_iterable(self._cluster.hits(index, {"term": {"type": "Suite"}}, _BY_KEY)):
            if (record := hit["_source"]["record"]).get("shrunk"):
                suite, version = msgspec.convert(record, Suite), hit["_source"]["key"]
                self.append([shrunk_result(record, each.params) for each in self.vectors(suite)])
                self._cluster.by_query(
                    "delete", self._indexes.vectors(suite.module), equal("version", version)
                )
                self._cluster.by_query("delete", index, {"term": {"key": version}})
        # In format 1, any later result put a failure out of view.
        hidden = all_of(among("status", FAILURES), equal("latest", False))
        for module in {each.module for each in self._counts(Filter(statuses=FAILURES))}:
            index = self._indexes.results(module)
            found = chain.from_iterable(columns(self._cluster, index, hidden, ["vector_id"]))
            for ids in pages({each for (each,) in found}, PAGE):
                settle(self._cluster, index, ids, equal("module", module), self._run)

    def _put_records(self, kind: str, by_key: dict[str, Any], family: str = "") -> None:
        index = self._indexes.records
        self._cluster.ensure(index, RECORD_MAPPINGS, RECORD_MAPPINGS["properties"])
        common = {"type": kind, "family": family}
        self._cluster.bulk(
            [
                Write("index", index, key, common | {"key": key, "record": each})
                for key, each in by_key.items()
            ]
        )

    def _records(self, kind: type[_Record], **terms: str) -> list[_Record]:
        query = all_of(*({"term": {name: text}} for name, text in (terms | {"type": kind.__name__}).items()))
        hits = chain.from_iterable(self._cluster.hits(self._indexes.records, query, _BY_KEY))
        read: Any = read_run if kind is Run else partial(msgspec.convert, type=kind)
        return [read(hit["_source"]["record"]) for hit in hits]

    def _add(self, writes: list[Write], mappings: Json, refresh: bool = True) -> list[Write]:
        """Write documents to modules' indexes, and give those whose ids were taken."""
        additions = {"opsweep": mappings["properties"]["opsweep"]}
        for index in {each.index_name for each in writes}:
            self._cluster.ensure_within(self._indexes.shared(index), index, mappings, additions)
        refused = self._cluster.bulk(writes, [_CONFLICT, _BAD_DOCUMENT], refresh)
        misfits = [writes[each.position] for each in refused if each.status == _BAD_DOCUMENT]
        plainer = [each._replace(body=documents.without_free_fields(each.body, mappings)) for each in misfits]
        taken = [plainer[each.position] for each in self._cluster.bulk(plainer, [_CONFLICT], refresh)]
        return taken + [writes[each.position] for each in refused if each.status == _CONFLICT]

    def _vector_document(self, suite: Suite, version: str, position: int, vector: Vector) -> Json:
        theirs = _merged(each.vector_fields(suite, vector) for each in self._neighbours)
        return theirs | {"opsweep": documents.vector_record(suite, version, position, vector)}

    def _result_document(self, result: Result) -> Json:
        document = {"opsweep": documents.result_record(result)}
        if result.run_id == NO_RUN:  # dashboards must not count it
            return document
        run = self._run(result.run_id)
        return _merged(each.result_fields(result, run) for each in self._neighbours) | document

    def put_suite(self, suite: Suite, vectors: Iterable[Vector]) -> None:
        index, version = self._indexes.vectors(suite.module), documents.version_of(suite)
        family = documents.family_of(suite)
        before = {documents.version_of(each): each for each in self._records(Suite, family=family)}
        if version not in before:
            # Whoever writes the same version, at the same time or after a kill, writes the same documents.
            writes = (
                Write("create", index, f"{version}-{at}", self._vector_document(suite, version, at, each))
                for at, each in enumerate(vectors)
            )
            for page in pages(writes, PAGE):
                self._add(page, self._vector_mappings, refresh=False)
            self._cluster.call(self._cluster.client.indices.refresh, index=index, ignore_unavailable=True)
        current = {key: each for key, each in before.items() if not each.archived and not suite.archived}
        after = {version: suite} | {
            key: replace(each, archived=True) for key, each in current.items() if key != version
        }
        self._put_records("Suite", after, family)
        for key, each in after.items():
            stale = all_of(equal("version", key), equal("archived", not each.archived))
            fields = _merged(other.archive_fields(each.archived) for other in self._neighbours)
            params = {"fields": fields, "archived": each.archived}
            self._cluster.by_query("update", index, stale, script={"source": _SET_STATUS, "params": params})

    def suites(self) -> list[Suite]:
        found = sorted(self._records(Suite), key=lambda each: each.created)
        # Two generators at once may each leave their version current.
        current = {(each.module, each.name, each.tag): each for each in found if not each.archived}
        return [
            replace(each, archived=current.get((each.module, each.name, each.tag)) is not each)
            for each in found
        ]

    def vectors(self, suite: Suite, prefixes: Sequence[str] = ()) -> Iterator[Vector]:
        version = documents.version_of(suite)
        if not self._records(Suite, key=version):
            return
        query = all_of(equal("version", version), *([starts_with("id", prefixes)] if prefixes else []))
        index, order = self._indexes.vectors(suite.module), {"opsweep.position": "long"}
        for hit in chain.from_iterable(self._cluster.hits(index, query, order, source_includes="opsweep")):
            each = hit["_source"]["opsweep"]
            yield Vector(each["id"], suite.module, suite.name, each["params"], each.get("invalid"))

    def put_run(self, run: Run) -> None:
        if not self._is_theirs(run.id):
            self._put_records("Run", {f"run {run.id}": storable_run(run)})
            self._runs[run.id] = run

    def _is_theirs(self, run_id: str) -> bool:
        return any(each.has_run(run_id) for each in self._neighbours)

    def _run(self, run_id: str) -> Run | None:
        if run_id not in self._runs:
            self._runs[run_id] = next(iter(self._records(Run, key=f"run {run_id}")), None)
        return self._runs[run_id]

    def runs(self) -> list[Run]:
        found = [*self._records(Run), *(run for each in self._neighbours for run in each.runs())]
        return sorted(found, key=lambda run: (run.started, run.id))

    def remove_run(self, run_id: str) -> None:
        for neighbour in self._neighbours:
            if neighbour.has_run(run_id):
                neighbour.remove_run(run_id)
                return
        doomed = equal("run_id", run_id)
        for module in {each.module for each in self._counts(Filter(run_ids=(run_id,)))}:
            index = self._indexes.results(module)
            # The heirs first, so that an interruption leaves no vector without a latest result.
            for page in columns(self._cluster, index, all_of(doomed, equal("latest", True)), ["vector_id"]):
                settle(self._cluster, index, {each for (each,) in page}, none_of(doomed), self._run)
            self._cluster.by_query("delete", index, doomed)
        self._cluster.by_query("delete", self._indexes.records, {"term": {"key": f"run {run_id}"}})

    def append(self, results: Sequence[Result]) -> None:
        own = (each for each in admitted(results) if not self._is_theirs(each.run_id))
        for page in pages(own, PAGE):
            indexes = {module: self._indexes.results(module) for module in {each.module for each in page}}
            writes = [
                Write("create", indexes[each.module], digest(*identity(each)), self._result_document(each))
                for each in page
            ]
            self._replace_older(self._add(writes, self._result_mappings))
            for module, index in indexes.items():
                self._supersede(index, [each for each in page if each.module == module])

    def _replace_older(self, taken: list[Write]) -> None:
        def update(write: Write, document: Json) -> Write:
            script = {"source": _KEEP_THE_HIGHER, "params": {"document": document}}
            return write._replace(action="update", body={"script": script, "upsert": document})

        misfits = self._cluster.bulk([update(each, each.body) for each in taken], [_BAD_DOCUMENT])
        again = [taken[each.position] for each in misfits]
        self._cluster.bulk(
            [update(each, documents.without_free_fields(each.body, self._result_mappings)) for each in again]
        )

    def _supersede(self, index: str, added: list[Result]) -> None:
        ids, runs = {each.vector_id for each in added}, {each.run_id for each in added}
        alike = all_of(
            among("tag", {each.tag for each in added}), among("backend", {each.backend for each in added})
        )
        latest, ours = equal("latest", True), among("run_id", runs)
        late = {"range": {"opsweep.time": {"gte": min(each.time for each in added)}}}
        rivals = all_of(among("vector_id", ids), alike, none_of(ours))
        if len(runs) == 1 and not self._cluster.any(index, all_of(rivals, any_of(latest, late))):
            return
        # Only results that arrive out of order can bring an earlier one back.
        if len(runs) == 1 and not self._cluster.any(index, all_of(rivals, late)):
            alike = all_of(alike, any_of(latest, ours))
        settle(self._cluster, index, ids, alike, self._run)

    def holders(self) -> set[tuple[str, str, str]]:
        fields = ["opsweep.run_id", "opsweep.module", "opsweep.suite"]
        buckets = self._cluster.buckets(self._indexes.all_results, equal("latest", True), fields)
        return {tuple(each["key"][name] for name in fields) for each in buckets}

    def retire(self, run_id: str, module: str, vector_ids: Collection[str]) -> None:
        for page in pages(vector_ids, PAGE):
            gone = all_of(equal("run_id", run_id), among("vector_id", page), equal("latest", True))
            self._cluster.by_query("update", self._indexes.results(module), gone, script={"source": _RETIRE})

    def stored_results(self, chosen: Filter, limit: int | None) -> Iterator[Result]:
        return islice(chain(self._results(chosen, limit), self._earlier(chosen)), limit)

    def _results(self, chosen: Filter, limit: int | None) -> Iterator[Result]:
        # An index at a time: a sorted page from all of them would cost a page from each.
        for index in sorted({self._indexes.results(each.module) for each in self._counts(chosen)}):
            for page in self._cluster.hits(
                index, of_results(chosen), ORDER, limit, source_includes="opsweep"
            ):
                yield from documents.read_results(page)

    def _earlier(self, chosen: Filter) -> Iterator[Result]:
        for neighbour in (each for each in self._neighbours if each.may_match(chosen)):
            taken_over = {each[:2] for each in self._counts(Filter(latest=True))} if chosen.latest else set()
            yield from neighbour.results(chosen, taken_over)

    def _counts(self, chosen: Filter) -> list[Count]:
        one = len(chosen.modules) == 1
        index = self._indexes.results(chosen.modules[0]) if one else self._indexes.all_results
        return [
            Count._make((*msgspec.json.decode(bucket["key"]["opsweep.group"]), bucket["doc_count"]))
            for bucket in self._cluster.buckets(index, of_results(chosen), ["opsweep.group"])
        ]

    def stored_counts(self, chosen: Filter) -> list[Count]:
        totals = Counter({each[:-1]: each.results for each in self._counts(chosen)})
        return as_counts(totals + Counter(map(count_key, self._earlier(chosen))))

    def names(self) -> set[tuple[str, str, str, str]]:
        theirs = {name for each in self._neighbours for name in each.names()}
        return theirs | {each[:4] for each in self._counts(Filter(latest=True))}

    def close(self) -> None:
        self._cluster.client.close()


def _merged(parts: Iterable[Json]) -> Json:
    merged: Json = {}
    for part in parts:
        merged |= part
    return merged
