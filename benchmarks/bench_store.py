"""The stores: writes, queries, reading, sync and pruning, and the runner's memory over a long run."""

import time
from collections.abc import Callable, Iterator

from elasticsearch import Elasticsearch
from loading import QUERIES, STORES, empty_store, results, write

from harness import Row, Setting, opsweep, versus, within
from opsweep.model import Suite
from opsweep.store import Filter, Store, open_store

COUNTS = {"tiny": 1000, "typical": 100_000, "large": 1_000_000}
SAMPLE = {"SQLite": 100_000, "PostgreSQL": 100_000, "OpenSearch": 20_000}
"""How many results the slower jobs are timed on."""
EMPTY = """
parameters = {{"s": {{"a": list(range({} // 1000)), "b": list(range(1000))}}}}
def run(a, b, *, device):
    return True, ""
"""


def _timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _rate(feature: str, kind: str, count: int, seconds: float) -> Row:
    return Row(feature, f"{kind}, {count:,}", seconds, note=f"{count / seconds:,.0f}/s")


def _one_request_a_result(url: str, count: int = 1000) -> float:
    """Seconds a result, written as tt-metal's runner writes them."""
    documents = [
        {"sweep_name": each.module, "suite_name": each.suite, "vector_id": each.vector_id}
        | {"status": each.status, "message": str(each.pcc), "timestamp": "2025-09-22_06-08-56"}
        for each in results("peer", 0, count)
    ]
    with Elasticsearch(url) as client:
        client.index(index="peer", document=documents[0])
        return _timed(lambda: [client.index(index="peer", document=each) for each in documents]) / count


def _queries(setting: Setting, kind: str, url: str, count: int) -> Iterator[Row]:
    for name, words in QUERIES.items():
        seconds = min(opsweep(*words, "--store", url, cwd=setting.folder).seconds for _ in range(2))
        case = f"{name}, {kind}, {count:,} results"
        if kind != "OpenSearch":
            yield within("query", case, seconds, 0.5 if (kind, count) == ("SQLite", COUNTS["tiny"]) else 1)
        else:
            yield within("query", case, seconds, 2) if name == "summary" else Row("query", case, seconds)


def _chores(setting: Setting, kind: str, url: str, store: Store, count: int) -> Iterator[Row]:
    yield _rate("write results that supersede others", kind, count, write(store, "night-2", 0, count))
    night = Filter(run_ids=("night-2",))
    yield _rate("read results", kind, count, _timed(lambda: sum(1 for _ in store.results(night))))
    copy, place = setting.folder / f"copy-of-{kind}.db", {"cwd": setting.folder}
    out = opsweep("sync", url, copy, "--run-id", "night-2", **place)
    yield _rate("sync to a new SQLite file", kind, count, out.seconds)
    again = opsweep("sync", url, copy, "--run-id", "night-2", **place)
    yield Row("sync with nothing to do", f"{kind}, {count:,}", again.seconds)
    pruned = opsweep("prune", "--store", url, "--run-id", "night-2", "--yes", **place)
    yield _rate("prune the latest run", kind, count, pruned.seconds)
    vectors = [each.vector for each in results("", 0, count)]
    suite = Suite("eltwise.op0", "nightly", "ci", "digest", count, 0)
    yield _rate("write vectors", kind, count, _timed(lambda: store.put_suite(suite, vectors)))


def _store(setting: Setting, kind: str, counts: list[int]) -> Iterator[Row]:
    with empty_store(kind, setting.folder) as url, open_store(url, create=True) as store:
        seconds = 0.0
        for before, count in zip([0, *counts], counts, strict=False):
            seconds += write(store, "night-1", before, count)
            row = _rate("write results", kind, count, seconds)
            if kind == "OpenSearch" and count > COUNTS["tiny"]:
                slow = _one_request_a_result(url) * count
                row = versus(row.feature, f"{row.case} ({row.note})", seconds, "a request each", slow, 20)
            yield row
            yield from _queries(setting, kind, url, count)
        yield from _chores(setting, kind, url, store, min(counts[-1], SAMPLE[kind]))


def _runner_memory(setting: Setting, count: int) -> Row:
    done = []
    for size in (count // 10, count, 2 * count):
        (folder := setting.folder / f"run-{size}" / "sweeps").mkdir(parents=True)
        (folder / "m.py").write_text(EMPTY.format(size))
        done.append(opsweep("run", cwd=folder.parent))
    # The short run ends before its buffers and the database's cache are full.
    short, long, twice = done
    note = (
        f"{long.peak_mb:.0f} MB; {short.peak_mb:.0f} MB for a tenth, {twice.peak_mb:.0f} MB for twice as many"
    )
    flat = twice.peak_mb < 1.1 * long.peak_mb
    return Row("run", f"{count:,} empty vectors", long.seconds, goal="flat memory", met=flat, note=note)


def measure(setting: Setting) -> Iterator[Row]:
    counts = sorted(COUNTS[size] for size in setting.sizes)
    for kind in STORES:
        yield from _store(setting, kind, counts)
    if "large" in setting.sizes:
        yield _runner_memory(setting, COUNTS["large"])
