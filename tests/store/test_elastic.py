"""What only the Elasticsearch store has to get right."""

import json
import math
from itertools import count

import pytest
from store.gateway import error
from store.samples import FAILED, LATEST, SERVERS, result, same, suite, total, vectors, vid

from opsweep.errors import InfrastructureError, InputError
from opsweep.model import Run, Threshold
from opsweep.store import Filter, open_store
from opsweep.store.elastic import cluster
from opsweep.store.sync import sync
from opsweep.values import dumps, vector_id

pytestmark = SERVERS
RESULTS, VECTORS = "/ttnn_sweeps_test_results_eltwise.exp", "/ttnn_sweeps_test_vectors_eltwise.exp"


@pytest.fixture
def url(gateway):
    return gateway.url


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(cluster, "_wait", lambda _: None)


def refusing(status, kind, wanted):
    """Answers for the documents of a bulk request that are `wanted`, and sends the others on."""

    def intercept(path, body, forward):
        if "_bulk" not in path:
            return forward(body)
        lines = body.splitlines(keepends=True)
        pairs = [
            (head + source, wanted(source)) for head, source in zip(lines[::2], lines[1::2], strict=True)
        ]
        rest = b"".join(pair for pair, refused in pairs if not refused)
        answers = iter(json.loads(forward(rest)[1])["items"] if rest else ())
        refusal = {"create": json.loads(error(status, kind)[1])}
        items = [refusal if refused else next(answers) for _, refused in pairs]
        return 200, json.dumps({"errors": True, "items": items}).encode()

    return intercept


def test_a_busy_server_is_asked_again_for_requests_and_for_single_documents(gateway, store):
    requests, documents = count(), count()
    every_third = refusing(429, "es_rejected_execution_exception", lambda _: next(documents) % 3 == 1)
    gateway.intercept = lambda *call: every_third(*call) if next(requests) % 2 else error(429, "too_many")
    store.append(given := [result(n) for n in range(30)])
    assert same(store.results(LATEST)) == same(given)
    assert 40 < next(documents) < 50, "only what was refused is sent again"
    gateway.intercept = refusing(429, "es_rejected_execution_exception", lambda _: True)
    with pytest.raises(InfrastructureError, match="refused 1 of 1 documents: es_rejected"):
        store.append([result(99)])


def test_a_refused_document_is_an_error_and_costs_no_other(gateway, store):
    gateway.intercept = refusing(403, "cluster_block_exception", lambda source: vid(1).encode() in source)
    with pytest.raises(InfrastructureError, match="refused 1 of 3 documents: cluster_block_exception"):
        store.append([result(n) for n in range(3)])
    assert total(store) == 2


def test_a_write_whose_answer_is_lost_doubles_nothing(gateway, store):
    def lose_answer(path, body, forward):
        reply = forward(body)
        return None if "_bulk" in path else reply

    store.append([result(0, "r0", time=1.0)])
    gateway.intercept = lose_answer
    with pytest.raises(InfrastructureError):
        store.append(given := [result(n) for n in range(3)])
    gateway.intercept = None
    store.append(given)
    assert total(store) == 4
    assert same(store.results(LATEST)) == same(given)


def test_a_newer_format_is_refused(opensearch, url, store):
    opensearch.request("PUT", "/ttnn_sweeps_opsweep/_doc/format?refresh=true", {"record": {"version": 99}})
    with pytest.raises(InputError, match="made by a newer opsweep"):
        open_store(url)


def test_dashboards_find_what_they_know(opensearch, store):
    def tally(index, field):
        request = {"size": 0, "aggs": {"by": {"terms": {"field": f"{field}.keyword"}}}}
        found = opensearch.request("POST", f"{index}/_search", request)["aggregations"]["by"]["buckets"]
        return {each["key"]: each["doc_count"] for each in found}

    store.put_suite(suite(), vectors())
    store.put_suite(suite("d2", 2, 2.0), vectors(2, first=1))
    assert tally(VECTORS, "status") == {"VectorStatus.ARCHIVED": 3, "VectorStatus.CURRENT": 2}
    assert tally(VECTORS, "validity") == {"VectorValidity.VALID": 4, "VectorValidity.INVALID": 1}
    store.put_run(Run("r1", 1.0, host="box", user="me", commit="abc1234"))
    perf = dumps({"device_perf": {"DEVICE KERNEL DURATION [ns]": 5}})
    store.append(
        [result(0, pcc=0.99, e2e_ms=1.5, extra=perf), result(1, **FAILED, message="no", atol=math.inf)]
    )
    assert tally(RESULTS, "status") == {"TestStatus.PASS": 1, "TestStatus.FAIL_ASSERT_EXCEPTION": 1}
    assert tally(RESULTS, "exception") == {"no": 1}
    request = {"query": {"match": {"status": "TestStatus.PASS"}}, "_source": {"excludes": ["opsweep"]}}
    request["sort"] = [{"timestamp": {"order": "desc"}}]
    assert opensearch.request("POST", f"{RESULTS}/_search", request)["hits"]["hits"][0]["_source"] == {
        "sweep_name": "eltwise.exp",
        "suite_name": "nightly",
        "vector_id": vid(0),
        "input_hash": vid(0),
        "status": "TestStatus.PASS",
        "message": "0.99",
        "e2e_perf": "1.5",
        "device_perf": {"DEVICE KERNEL DURATION [ns]": 5},
        "timestamp": "2023-11-14_22-13-20",
        "host": "box",
        "user": "me",
        "git_hash": "abc1234",
    }


@pytest.mark.parametrize("dated", [False, True], ids=["dynamic", "from a template"])
def test_indexes_of_tt_metals_tools_are_history_and_take_our_results(
    opensearch, url, tmp_path, dated, caplog
):
    def put(index, key, document):
        names = {"sweep_name": "eltwise.exp", "suite_name": "nightly", "input_hash": "f" * 56}
        opensearch.request("PUT", f"{index}/_doc/{key}?refresh=true", names | document)

    def theirs(key, vector, day, status, **fields):
        usual = {"vector_id": vector, "status": f"TestStatus.{status}", "e2e_perf": "None", "user": "you"}
        put(RESULTS, key, usual | {"timestamp": f"2025-09-0{day}_06-00-00", "git_hash": f"c{day}"} | fields)

    if dated:
        dates = {"timestamp": {"type": "date", "format": "yyyy-MM-dd_HH-mm-ss"}}
        opensearch.request("PUT", RESULTS, {"mappings": {"properties": dates}})
    for key in ("before", "after"):
        put(VECTORS, key, {"shape": "[1, 32]", "dtype": "DataType.BFLOAT16", "scale": "0.5"})
    put(VECTORS, "unused", {"n": {"type": "ttnn._ttnn.tensor.MemoryConfig", "data": "{}"}})
    theirs("a", "before", 1, "PASS", message="0.999", device_perf={"cores": 8})
    theirs("b", "after", 2, "FAIL_ASSERT_EXCEPTION", message="0.93", exception="0.93")
    theirs("c", "after", 2, "PASS", message="0.995", timestamp="2025-09-02_05-00-00")
    theirs("d", "gone", 2, "FAIL_CRASH_HANG", exception="TEST TIMED OUT (CRASH / HANG)")
    theirs("e", "odd", 2, "NO_SUCH_STATUS")

    with open_store(url) as store, open_store(tmp_path / "copy.db", create=True) as copy:
        assert [(run.id, run.commit) for run in store.runs()] == [
            (f"tt-metal.c{n}.you", f"c{n}") for n in (1, 2)
        ]
        assert store.names() == {("eltwise.exp", "nightly", "tt-metal", "ttnn")}
        assert {(each.kind, each.pcc) for each in store.results(LATEST)} == {
            ("mismatch", 0.93),
            ("timeout", None),
        }
        assert "left out 1 unreadable result" in caplog.text
        (low,) = store.results(Filter(thresholds=(Threshold("pcc", "<", 0.99),)))
        assert json.loads(low.params)["shape"] == [1, 32]
        assert low.vector_id == vector_id("eltwise.exp", "nightly", low.params)
        assert sorted(each.pcc for each in store.results(Filter(vector_ids=(low.vector_id,)))) == [
            0.93,
            0.995,
            0.999,
        ]
        list(sync(store, copy))
        assert same(copy.results(Filter())) == same(store.results(Filter()))
        store.append(list(copy.results(Filter())))
        assert total(store) == 4

        store.put_suite(suite(), vectors())
        ours = [result(0, extra=dumps({"device_perf": {"cores": "many"}}), pcc=math.nan), result(1)]
        store.append([result(0, time=1.0), result(1)])
        store.append(ours)
        assert list(store.vectors(suite())) == vectors()
        assert same(store.results(LATEST)) == same(ours)
        assert total(store) == 6
        store.remove_run("tt-metal.c1.you")
        assert total(store) == 5


def test_tt_metals_535_modules_take_six_shards(opensearch, store):
    modules = [f"family.op{n}" for n in range(535)]
    for module in modules[:3]:
        store.put_suite(suite(module=module), vectors())
    store.append(given := [result(n, module=module) for n, module in enumerate(modules)])
    shards = opensearch.request("GET", "/_cat/shards/ttnn_sweeps_*?format=json")
    assert len(shards) == 6
    assert same(store.results(LATEST)) == same(given)
    for name, size in {
        "results_family.op7": 1,
        "results_*": 535,
        "vectors_family.op2": 3,
        "vectors_*": 9,
    }.items():
        assert opensearch.request("GET", f"/ttnn_sweeps_test_{name}/_count")["count"] == size


def test_what_tt_metals_tools_write_under_our_names_is_read(opensearch, url, store):
    store.put_suite(suite(), vectors())
    store.append([result(0), result(1, module="other")])
    names = {"sweep_name": "eltwise.exp", "suite_name": "theirs", "input_hash": "f" * 56}
    opensearch.request("PUT", f"{VECTORS}/_doc/v?refresh=true", names | {"shape": "[1, 32]"})
    passed = {"vector_id": "v", "status": "TestStatus.PASS", "timestamp": "2025-09-01_06-00-00"}
    opensearch.request("POST", f"{RESULTS}/_doc?refresh=true", names | passed)
    with open_store(url) as again:
        (theirs,) = again.results(Filter(tag="tt-metal"))
    assert json.loads(theirs.params) == {"shape": [1, 32]}
