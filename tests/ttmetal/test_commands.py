"""tt-metal's command lines, and `export`."""

import json

import pyarrow.parquet as pq
import pytest

MODULE = """
from enum import Enum

class Mode(Enum):
    FAST = 1

parameters = {
    "nightly": {"size": [(1, 2), 3, 4], "name": ["max"], "mode": [Mode.FAST], "flag": [True]},
    "other": {"size": [5], "name": ["7"], "mode": [None], "flag": [1.0]},
}

def invalidate_vector(vector):
    return vector["size"] == 4, "four (or so)"

def run(size, name, mode, flag):
    return size != 3 and name in ("max", "7") and mode in (None, Mode.FAST), "0.5"
"""


@pytest.fixture
def project(project):
    project.sweep("group.one", MODULE)
    return project


def test_dump_a_file_and_run_it(project):
    project("generate", "--module-name", "group.one", "--dump-file", "--tag", "ci-main", "--explicit")
    file = "vectors/vectors_export/group.one.json"
    dumped = json.loads((project.root / file).read_text())
    assert [len(each) for each in dumped.values()] == [3, 1]
    generated = {each["vector_id"] for each in project.json("query", "vector")}

    run = project("run", "--read-file", file, "--summary", status=1)
    assert "FAIL_ASSERT_EXCEPTION: 1\nNOT_RUN: 1\nPASS: 2\n" in run.stderr
    results = project.json("query", "--module-name", "group.one", "--all", "detail")
    assert {each["vector_id"] for each in results} == generated
    assert [each["message"] for each in results if each["kind"] == "invalid"] == ["four (or so)"]
    (oprun,) = (project.root / "results/results_export").glob("oprun_*.json")
    assert sorted(each["input_hash"] for each in json.loads(oprun.read_text())["tests"]) == sorted(
        key for suite in dumped.values() for key in suite
    )

    failing = list(dumped["nightly"])[1]
    for source in (["vectors_export"], ["file", "--file-path", file]):
        chosen = ["--vector-source", *source, "--module-name", "group.one", "--vector-id", failing]
        assert [each["vectors"] for each in project.json("run", *chosen, "--dry-run")] == [1]
    assert [each["params"]["size"] for each in project.json("query", "detail", "--vector-id", failing)] == [3]

    project("import", "results/results_export", "--store", "other.db")
    again = project.json("query", "detail", "--store", "other.db", "--suite-name", "nightly")
    fields = ("vector_id", "status", "kind", "data_seed", "backend", "message")
    assert {tuple(map(each.get, fields)) for each in again} < {
        tuple(map(each.get, fields)) for each in results
    }


def test_clean_archives_and_generates_again(project):
    project("generate", "--sample", 1)
    assert "--module-name" in project.error("generate", "--clean")
    changes = project.json("generate", "--clean", "--module-name", "group", "--suite-name", "nightly")
    assert [(each["change"], each["vectors"]) for each in changes] == [("new", 3)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--result-dest", "postgres"], "--store postgresql://"),
        (["--vector-source", "elastic"], "--elastic URL"),
        (["--vector-source", "file"], "needs --file-path"),
        (["--read-file", "none.json"], "none.json doesn't exist"),
        (["-o", "out"], "go with -i"),
    ],
)
def test_flags_that_cannot_be_met(flags, message, project):
    assert message in project.error("run", *flags)


def test_export(project):
    project("run", status=1)
    note = '{"module": "group.one", "suite": "other", "params": {"size": 6}, "note": "kept"}\n'
    pinned = project.write("vectors/pinned.jsonl", note)
    for _ in range(2):
        project("export", "pinned", "--status", "FAIL")
    kept, added = pinned.read_text().splitlines(keepends=True)
    assert (kept, json.loads(added)["params"]["size"]) == (note, 3)

    project("export", "parquet", "-o", "all.parquet")
    rows = pq.read_table(project.root / "all.parquet").to_pylist()
    assert {dict(row["params"])["size"]: row["pcc"] for row in rows} == {
        "(1, 2)": 0.5,
        "3": 0.5,
        "4": None,
        "5": 0.5,
    }
    assert "nothing matches" in project.error("export", "parquet", "-o", "all.parquet", "--kind", "crash")
    assert pq.read_table(project.root / "all.parquet").num_rows == 4

    project("export", "vectors_export", "-o", "out", "--suite-name", "other")
    project("export", "vectors_export", "-o", "out", "--status", "FAIL")
    exported = json.loads((project.root / "out/group.one.json").read_text())
    assert {name: [each["size"] for each in suite.values()] for name, suite in exported.items()} == {
        "nightly": ["3"],
        "other": ["5"],
    }
