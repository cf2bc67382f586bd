"""What opsweep 0.1.0 stored. It wrote the files in `release_0_1`, from a run of the sweeps there."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from sqlalchemy import Boolean, MetaData, Table
from store.gateway import error
from store.samples import LATEST, SERVERS, connect, result, same, total

from opsweep import query
from opsweep.analysis.diff import REGRESSIONS
from opsweep.model import Failure, Problem, Run, Selection
from opsweep.store import Filter, open_store
from opsweep.store.elastic.documents import digest
from opsweep.store.sql import schema
from opsweep.tenstorrent.ttmetal.importer import import_files
from opsweep.values import plain

RELEASE = Path(__file__).with_name("release_0_1")
SHRUNK = "3f499949684c7128"
RECORDS = {
    "budget sound": None,
    "budget scaled": Failure("inaccurate", "worst", "judging"),
    "budget zeros": Failure("all_zero", "worst", "judging"),
    "budget narrow": Failure("wrong_shape", "shape", "judging"),
    "budget half": Failure("wrong_dtype", "dtype", "judging"),
    "budget nan": Failure("non_finite", "non_finite", "judging"),
    "budget two": Failure("wrong_outputs", "outputs", "judging"),
    "budget none": Failure("wrong_outputs", "outputs", "judging", returned="NoneType"),
    "budget text": Failure("wrong_outputs", "outputs", "judging", returned="str"),
    "budget raises": Failure("exception"),
    "pcc flipped": Failure("inaccurate", "pcc", "judging"),
    "atol scaled": Failure("inaccurate", "thresholds", "judging"),
    "nightly figures": Failure("inaccurate", "pcc", "judging"),
    "nightly words": Failure("reported", None, "judging"),
    "nightly exits": Failure("crash"),
    "nightly hangs": Failure("timeout"),
}


def lines(name):
    return map(json.loads, (RELEASE / name).read_text().splitlines())


def records(store):
    return {f"{each.suite} {plain(each.params)['fault']}": each.failure for each in store.results(LATEST)}


def restore_tables(url):
    with connect(url) as connection:
        schema.migrate(connection, "0001")
        old = MetaData()
        old.reflect(connection)
        for name, row in lines("rows.jsonl"):
            table = old.tables[name]
            row |= {each.name: bool(row[each.name]) for each in table.c if isinstance(each.type, Boolean)}
            row.pop("key", None)  # they count from 1, and PostgreSQL has to do the counting
            connection.execute(table.insert().values(row))


def restore_indexes(opensearch):
    for path, body in lines("indexes.jsonl"):
        opensearch.request("PUT", path, body)
    opensearch.request("POST", "/_refresh")


@pytest.fixture
def old_url(request, new_url, kind):
    if kind == "elastic":
        url = request.getfixturevalue("gateway").url
        restore_indexes(request.getfixturevalue("opensearch"))
    else:
        restore_tables(url := new_url(kind))
    return url


def test_a_store_opens_whole_with_records_and_takes_new_results(old_url):
    for _ in range(2):
        with open_store(old_url) as store:
            assert records(store) == RECORDS and total(store) == 16
            assert [run.id for run in store.runs()] == ["old"]
            assert sorted(len(list(store.vectors(each))) for each in store.suites()) == [1, 1, 4, 10]
            (shrunk,) = query.results(store, Selection(vector_ids=(SHRUNK[:6],)))
            assert (shrunk.run_id, shrunk.message, shrunk.tag) == ("old", "stale tile at 100", "team")
            assert (plain(shrunk.params)["shape"], shrunk.failure) == ([100], RECORDS["nightly words"])
    failure = Failure("overwrote_input", "inputs", "judging", wrong=3, excess=float("inf"))
    new = [result(module="kernels", status="FAIL_ASSERT_EXCEPTION", kind="memory", failure=failure)]
    with open_store(old_url) as store:
        store.append(new)
        assert same(store.results(Filter(kinds=("memory",)))) == same(new)


def test_a_failure_that_only_a_luckier_seed_had_hidden_comes_back(request, old_url, kind):
    """The later run is made as 0.1.0 would have stored it: a pass for each vector, on other data."""
    if kind == "elastic":
        opensearch = request.getfixturevalue("opensearch")
        for path, body in lines("indexes.jsonl"):
            if "run_id" in (ours := body.get("opsweep", {})):
                later = {"run_id": "new", "status": "PASS", "kind": None, "data_seed": 1, "time": 3e9}
                opensearch.request("PUT", path, body | {"opsweep": ours | {"latest": False}})
                place = f"{path.rpartition('/')[0]}/{digest('new', ours['vector_id'], 0)}"
                opensearch.request("PUT", place, body | {"opsweep": ours | later})
        opensearch.request("POST", "/_refresh")
    else:
        with connect(old_url) as connection:
            for statement in (
                "UPDATE result_rows SET latest = false",
                """INSERT INTO result_groups
                (run_id, module, suite, tag, backend, arch, status, limited, until)
                SELECT DISTINCT 'new', module, suite, tag, backend, arch, 'PASS', false, 3e9
                FROM result_groups""",
                """INSERT INTO result_rows (group_key, latest, run_id, vector_id, repeat, data_seed, time,
                duration_ms, params, message, extra, trace)
                SELECT n.key, true, 'new', vector_id, 0, 1, 3e9, 0, params, '', '', ''
                FROM result_rows JOIN result_groups AS g ON g.key = group_key JOIN result_groups AS n
                ON n.run_id = 'new' AND n.suite = g.suite AND n.arch = g.arch""",
            ):
                connection.exec_driver_sql(statement)
    with open_store(old_url) as store:
        assert records(store) == RECORDS
        assert sorted(each.run_id for each in store.results(LATEST)) == ["new", *["old"] * 15]


@SERVERS
def test_indexes_open_for_an_account_that_may_only_read(opensearch, gateway):
    def refuse_writes(path, body, forward):
        return forward(body) if "_search" in path else error(403, "security_exception")

    restore_indexes(opensearch)
    gateway.intercept = refuse_writes
    with open_store(gateway.url) as store:
        assert records(store) == RECORDS


def test_a_spool_is_delivered(url, store):
    (folder := store.spool / "1-old").mkdir(parents=True)
    shutil.copy(RELEASE / "spool.msgpack", folder / "000000000001.msgpack")
    open_store(url).close()
    assert records(store) == RECORDS


@pytest.mark.parametrize("spooled", [False, True])
def test_errors_that_version_2_kept_as_lines_become_records(request, url, kind, spooled):
    said = ["module a.b: no: such name", "module c, suite 'x y': is empty", "unknown backend 'z'"]
    run = Run("old", 1.0, 2.0, project="p", fingerprints={"m": "f"}, commit_order={"c": (5, 1)}, planned=3)
    fields = msgspec.to_builtins(run) | {"errors": said}
    for name in ("tree", "edits", "sources", "libraries"):
        del fields[name]
    if spooled:
        with open_store(url, create=True) as store:
            (folder := store.spool / "1-old").mkdir(parents=True)
        (folder / "1.msgpack").write_bytes(msgspec.msgpack.encode({"version": 2, "runs": [fields]}))
    elif kind == "elastic":
        open_store(url, create=True).close()
        for key, name, record in [("format", "format", {"version": 2}), ("run old", "Run", fields)]:
            body = {"type": name, "family": "", "key": key, "record": record}
            path = f"/a_opsweep/_doc/{key.replace(' ', '%20')}?refresh"
            request.getfixturevalue("opensearch").request("PUT", path, body)
    else:
        row = {
            name: json.dumps(each) if isinstance(each, dict | list) else each for name, each in fields.items()
        }
        with connect(url) as connection:
            schema.migrate(connection, "0002")
            connection.execute(Table("runs", MetaData(), autoload_with=connection).insert().values(row))
    records = [Problem("no: such name", "a.b"), Problem("is empty", "c", "x y"), Problem(said[2])]
    with open_store(url) as store:
        assert store.runs() == [msgspec.structs.replace(run, errors=records)]
    assert list(map(str, records)) == said


def test_an_export_is_imported(tmp_path):
    import_files([RELEASE / "oprun.json"], lambda: open_store(tmp_path / "a.db", create=True))
    with open_store(tmp_path / "a.db") as store:
        # tt-metal's statuses don't tell a module's words from an exception.
        assert records(store) == RECORDS | {"nightly words": Failure("exception")}


def test_a_baseline_accepts_the_same_failures_and_no_others(project):
    def changes(*sides, status):
        found = project.json("diff", *sides, status=status)
        return {each["params"]["fault"]: each["change"] for each in found if each["change"] in REGRESSIONS}

    project.env["OPSWEEP_TAG"] = "team"
    shutil.copytree(RELEASE / "sweeps", project.root / "sweeps")
    (project.root / "results").mkdir()
    shutil.copy(RELEASE / "baseline.jsonl", project.root / "results")
    restore_tables(str(project.root / "results/opsweep.db"))
    assert changes("baseline", "old", status=0) == {}
    project("run", "--tag", "team", status=1)
    assert changes("baseline", status=0) == changes("old", status=0) == {}

    # Each fault takes the place of the one before it.
    faults = ["scaled", "zeros", "narrow", "half", "nan", "two", "none", "text", "raises"]
    moved = dict(zip(faults, faults[1:] + faults[:1], strict=True))
    source = (RELEASE / "sweeps/kernels.py").read_text()
    start = "def kernel(a, fault):\n"
    project.sweep("kernels", source.replace(start, f"{start}    fault = {moved}.get(fault, fault)\n"))
    project("run", "--tag", "team", "--module-name", "kernels", status=1)
    found = changes("baseline", "--module-name", "kernels", status=1)
    assert found == dict.fromkeys(faults, "fails_differently")
