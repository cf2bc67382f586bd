"""What every store must do."""

import math
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from store.samples import FAILED, LATEST, contents, fill, result, same, suite, total, vectors, vid

from opsweep.model import Failure, Problem, Run, Threshold
from opsweep.model.records import NO_RUN, Library
from opsweep.store import Filter, NoStore, open_store
from opsweep.store.base import count_key
from opsweep.store.sync import sync


def test_a_store_is_made_only_on_request_and_outlives_its_connection(url):
    with pytest.raises(NoStore):
        open_store(url)
    with open_store(url, create=True) as store:
        assert contents(store) == ({}, [], [], [])
        assert (store.counts(LATEST), store.names(), list(store.vectors(suite()))) == ([], set(), [])
        store.append([])
        store.remove_run("none")
        fill(store)
        before = contents(store)
    with open_store(url) as store:
        assert contents(store) == before
        assert [len(part) for part in before] == [2, 2, 3, 2]


def test_a_new_version_of_a_suite_archives_the_old_one_of_its_tag(store):
    first, second, other = suite(), suite("d2", created=2.0), suite(tag="you", created=1.5)
    store.put_suite(first, vectors())
    store.put_suite(other, vectors())
    store.put_suite(second, vectors(first=7))
    assert store.suites() == [replace(first, archived=True), other, second]
    assert list(store.vectors(first)) == vectors()
    assert list(store.vectors(second)) == vectors(first=7)

    back = replace(first, created=3.0)
    store.put_suite(back, map(pytest.fail, ["the vectors of a known version were read"]))
    assert store.suites() == [other, replace(second, archived=True), back]
    store.archive(back)
    store.put_suite(suite("d3", tag="you", created=4.0, archived=True), vectors())
    assert [each for each in store.suites() if not each.archived] == [other]


def test_a_large_suite_appears_whole_or_not_at_all(store):
    big, many = suite("big", 10_500, 2.0), vectors(10_500)

    def interrupted():
        yield from many[:10_200]
        raise KeyboardInterrupt

    store.put_suite(suite(), vectors())
    with pytest.raises(KeyboardInterrupt):
        store.put_suite(big, interrupted())
    assert store.suites() == [suite()]
    assert list(store.vectors(big)) == []
    store.put_suite(big, many)
    assert list(store.vectors(big)) == many
    prefixes = (vid(10_400), "ab", "%", "_")
    assert list(store.vectors(big, prefixes)) == [each for each in many if each.id.startswith(prefixes)]


def test_runs_are_replaced_by_id_and_listed_oldest_first(store):
    full = Run("b", 1.25, None, "t", "torch", "cpu", "h", "u", "c" * 40, "é", True, 2**63 - 1, {"a": "1"})
    full = replace(full, project="p", fingerprints={"m": "f"}, commits={"lib": "c"}, planned=3)
    full = replace(full, commit_order={"c": (5, 1)}, errors=[Problem("é", "m", "s")])
    full = replace(full, tree="t", edits={"k.py": "e"}, sources={"/k.py": "d"})
    full = replace(full, libraries={"lib": Library("/lib", "main", "t", {"k.cu": "e"})})
    full = replace(full, request={"shard": [1, 2], "selection": {"a.b": None, "data_seed": 2**63 - 1}})
    store.put_run(Run("a", 2.0, request={"shard": "of another type"}))
    store.put_run(full)
    store.put_run(replace(full, finished=3.0))
    assert store.runs() == [replace(full, finished=3.0), Run("a", 2.0, request={"shard": "of another type"})]


def test_every_value_comes_back_as_it_went_in(store):
    figures = [math.nan, math.inf, -math.inf, None, 0.0, 5e-324, 1.7976931348623157e308, 0.1 + 0.2]
    texts = [
        "",
        "NaN",
        "'; DROP TABLE runs; -- %s ? :a \\",
        '{"a"}\r\n\t',
        "é漢😀",
        "x" * 100_000,
        "null",
        "1",
    ]
    values = ["1", '"1"', "[1,2]", '{"a":{"b":1}}', "null", '{"$float":"nan"}', '"2024-01-01"', "1e400"]
    given = [
        result(
            n,
            **dict.fromkeys(["pcc", "atol", "rtol", "ulp", "floor_pcc", "e2e_ms"], figure),
            message=text,
            trace=text,
            suite=text[:50],
            params=f'{{"a":{value},"status":{value}}}',
            data_seed=[None, 0, 2**63 - 1][n % 3],
            limited=bool(n % 2),
            time=1.7e9 + n / 7,
            module='Odd Name/*?"<>|,#:é',
        )
        for n, (figure, text, value) in enumerate(zip(figures, texts, values, strict=True))
    ]
    store.append(given)
    alone = [replace(each, run_id="r2") for each in given[:3]]
    alike = [replace(given[0], run_id="r3", repeat=repeat) for repeat in range(3)]
    for batch in ([alone[0]], [alone[1]], [alone[2]], alike):
        store.append(batch)
    assert same(store.results(Filter())) == same(given + alone + alike)

    odd = suite(module=given[0].module, size=len(given))
    listed = [replace(each.vector, suite="nightly") for each in given]
    store.put_suite(odd, listed)
    assert list(store.vectors(odd)) == listed


def test_text_that_databases_refuse_is_escaped(store):
    store.append([result(message="a\0b", trace="\udcff")])
    store.put_suite(suite(size=1), [replace(vectors(1)[0], invalid="a\0\udcff")])
    (found,) = store.results(Filter())
    assert (found.message, found.trace) == ("a\\x00b", "\\udcff")
    assert next(store.vectors(suite())).invalid == "a\\x00\\udcff"


def test_of_two_results_with_one_identity_the_later_stays(store):
    down = result(status="NOT_RUN", kind="infrastructure", time=1.0, arch="", pcc=math.nan, message="down")
    again, others = result(time=2.0), [result(1), result(2)]
    for batch in ([down, *others], [down], [again, down], [down, *others], [replace(again, message="retry")]):
        store.append(batch)
    assert same(store.results(Filter())) == same(store.results(LATEST)) == same([again, *others])
    assert [(each.status, each.results) for each in store.counts(Filter())] == [("PASS", 3)]


def test_filters_pick_and_count_the_same_results(store):
    rng = random.Random(1)
    states = [{}, FAILED, {"status": "FAIL_CRASH_HANG", "kind": "timeout"}, {"limited": True}]
    given = [
        result(
            n,
            rng.choice(["r1", "r2"]),
            module=rng.choice(["a", "a.b"]),
            suite=rng.choice("st"),
            tag=rng.choice(["me", ""]),
            backend=rng.choice(["torch", "tensix"]),
            data_seed=rng.choice([0, 7, None]),
            atol=rng.choice([None, math.nan, math.inf, -math.inf, 0.0, 0.5, 1.0]),
            **rng.choice(states),
        )
        for n in range(300)
    ]
    store.append(given)
    prefixes, many = ("a", vid(3), vid(4)[:7], "%"), tuple(vid(n) for n in range(100, 70_000))

    def bound(op, value):
        return Filter(thresholds=(Threshold("atol", op, value),))

    cases = [
        (Filter(modules=("a",)), lambda r: r.module == "a"),
        (Filter(modules=("a", "a.b"), suites=("s",), tag=""), lambda r: (r.suite, r.tag) == ("s", "")),
        (Filter(run_ids=("r2",), backend="tensix"), lambda r: (r.run_id, r.backend) == ("r2", "tensix")),
        (Filter(vector_ids=prefixes, latest=True), lambda r: r.vector_id.startswith(prefixes)),
        (Filter(vector_ids=many, suites=("t",)), lambda r: r.suite == "t" and r.vector_id in many[:200]),
        (Filter(data_seed=0), lambda r: r.data_seed == 0),
        (Filter(statuses=("PASS", "FAIL_CRASH_HANG")), lambda r: r.kind != "mismatch"),
        (Filter(kinds=("timeout",), latest=True), lambda r: r.kind == "timeout"),
        (bound(">", 0.5), lambda r: r.atol in (1.0, math.inf)),
        (bound("<=", 0.0), lambda r: r.atol in (0.0, -math.inf)),
        (bound(">=", math.inf), lambda r: r.atol == math.inf),
        (bound("<", math.inf), lambda r: r.atol in (-math.inf, 0.0, 0.5, 1.0)),
    ]
    for chosen, wanted in cases:
        expected, found = list(filter(wanted, given)), list(store.results(chosen))
        assert expected and same(found) == same(expected)
        assert {each[:-1]: each.results for each in store.counts(chosen)} == Counter(map(count_key, expected))
        assert list(map(repr, store.results(chosen, 5))) == list(map(repr, found[:5]))
    for chosen in (bound(">", math.inf), Filter(modules=("none",)), Filter(run_ids=("r",))):
        assert (list(store.results(chosen)), store.counts(chosen)) == ([], [])
    assert store.names() == {(each.module, each.suite, each.tag, each.backend) for each in given}


def latest_among(results):
    """`Filter.latest`, said as plainly as can be."""

    def winner(ours):
        rivals = [
            each
            for each in results
            if (each.vector_id, each.tag, each.backend) == (ours.vector_id, ours.tag, ours.backend)
            and ours.arch in (each.arch, "")
        ]
        return max((each.time, each.run_id) for each in rivals)[1]

    return [each for each in results if each.run_id == winner(each)]


def test_the_latest_results_do_not_depend_on_the_order_of_arrival(store):
    rng = random.Random(2)
    given = [
        result(
            n,
            run,
            repeat=repeat,
            time=float(rng.randrange(6) + 10 * (run == "d")),
            tag=rng.choice(["me", "me", "you"]),
            backend=rng.choice(["torch", "torch", "ttnn"]),
            arch=rng.choice(["", "wormhole_b0", "blackhole"]),
        )
        for n in range(60)
        for run in "abcd"
        for repeat in range(rng.randrange(3))
    ]
    rng.shuffle(given)
    older = [each for each in given if each.run_id != "d"]
    batches = [older[:50], *([each for each in older[50:] if each.run_id == run] for run in "cab")]
    newest = {}
    for each in given:
        if each.run_id == "d":
            newest.setdefault((each.tag, each.backend, each.arch), []).append(each)
    stored = []
    for batch in (*batches, batches[0], *newest.values()):
        store.append(batch)
        stored = list({*stored, *batch})
        assert same(store.results(LATEST)) == same(latest_among(stored))
    for run in "db":
        store.remove_run(run)
        stored = [each for each in stored if each.run_id != run]
        assert same(store.results(Filter())) == same(stored)
        assert same(store.results(LATEST)) == same(latest_among(stored))


def test_each_night_supersedes_the_one_before(store):
    nights = [
        ("", range(6)),
        ("wormhole_b0", range(4)),
        ("blackhole", range(2)),
        ("wormhole_b0", range(1, 3)),
    ]
    stored = []
    for night, (arch, numbers) in enumerate(nights):
        batch = [result(n, f"night-{9 - night}", arch=arch, time=100.0 * night + n) for n in numbers]
        store.append(batch)
        stored += batch
        assert same(store.results(LATEST)) == same(latest_among(stored))


def test_more_than_ten_thousand_results_are_read_and_removed(store):
    given = [result(n, time=float(n // 3000)) for n in range(10_500)]
    store.put_run(Run("r1", 1.0))
    store.append([result(10_499, "r0", time=-1.0)])
    store.append(given)
    assert same(store.results(LATEST)) == same(given)
    assert sum(1 for _ in store.results(LATEST, 10_001)) == 10_001
    store.remove_run("r1")
    assert (store.runs(), total(store), total(store, LATEST)) == ([], 1, 1)


def test_writers_that_race_agree_on_the_latest(url):
    def write(number):
        with open_store(url, create=True) as store:
            store.put_suite(suite(f"d{number % 2}", created=float(number % 2)), vectors())
            for start in range(0, 60, 20):
                store.append([result(n, f"r{number}", time=float(number)) for n in range(start, start + 20)])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    with open_store(url) as store:
        assert Counter(each.run_id for each in store.results(LATEST)) == {"r3": 60}
        assert total(store) == 240
        assert sorted(each.archived for each in store.suites()) == [False, True]
        assert [list(store.vectors(each)) for each in store.suites()] == [vectors()] * 2


def test_a_failures_record_comes_back_whole(store):
    records = [
        Failure("inaccurate", "worst", "judging", 1, 2**40, 7, 0, each) for each in (2.5, math.inf, math.nan)
    ]
    records += [Failure("wrong_outputs", returned="str"), Failure("crash")]
    store.append(given := [result(n, **FAILED, failure=each) for n, each in enumerate(records)])
    assert same(store.results(LATEST)) == same(given)


def test_a_result_of_no_run_is_seen_only_when_asked_for_and_supersedes_nothing(store, tmp_path):
    ran = [result(0, "r1", time=1.0), result(0, "r2", time=2.0)]
    loose = [result(0, NO_RUN, **FAILED, time=3.0), result(1, NO_RUN, **FAILED, backend="other")]
    store.append([ran[0], replace(loose[0], time=2.5, message="earlier")])
    store.append(ran[1:])
    store.append(loose)
    assert same(store.results(Filter())) == same(ran) and total(store) == 2
    assert list(store.results(LATEST)) == ran[1:]
    assert store.names() == {("eltwise.exp", "nightly", "me", "torch")}
    store.remove_run("r2")
    assert list(store.results(LATEST)) == ran[:1]
    with open_store(tmp_path / "copy.db", create=True) as copy:
        list(sync(store, copy))
        for each in (store, copy):
            assert same(each.results(Filter(run_ids=(NO_RUN,)))) == same(loose)


def test_a_retry_within_a_run_erases_no_failure(store):
    store.append([result(0, time=1.0, **FAILED), result(1, time=3.0), result(2, time=1.0, **FAILED)])
    store.append([result(0, time=2.0), result(1, time=2.0, **FAILED), result(2, time=2.0, **FAILED)])
    assert sorted((each.failed, each.time) for each in store.results(LATEST)) == [
        (True, 1),
        (True, 2),
        (True, 2),
    ]
    assert total(store) == 3


def test_shards_that_each_found_no_run_meet_in_the_store(store):
    def shard(name, number, code):
        request, errors = {"shard": [number, 2]}, [Problem(f"on {number}", "broken")]
        return Run(name, float(number), request=request, fingerprints={"m": code}, errors=errors)

    for name, second in [("same", "a"), ("other", "b")]:
        for each in [shard(name, 1, "a"), shard(name, 2, second), shard(name, 1, "a")]:
            store.join_run(each)
    other, alike = store.runs()
    assert [each.message for each in alike.errors] == ["on 1", "on 2"]
    assert "not of one run: module m" in str(other.errors[-1])
    assert not alike.other_code(shard("", 1, "a")) and other.other_code(shard("", 1, "a"))
