"""A failure's record, from a real run to each form in which results leave the store."""

import csv
import io

import pyarrow.parquet as pq
import pytest

import opsweep
from support import Project

MODULE = """
    parameters = {"nightly": {"shape": [[4, 8]], "dtype": ["float32"], "range": [(1, 2)], "size": [0, 3]}}

    def reference(a, size):
        return 2 * a

    def kernel(a, size):
        b = 2 * a
        b[0, :size] += 1
        return b
"""
RECORD = {"failure_symptom": "inaccurate", "failure_check": "worst", "failure_phase": "judging"}
RECORD |= {"failure_size": 32, "failure_wrong": 3}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("fields"))
    made.sweep("double", MODULE)
    made("run", "--workers", "1", status=1)
    return made


def test_json_parquet_and_the_frame_have_the_record(project):
    project("export", "parquet", "-o", "all.parquet")
    frame = opsweep.results(project.root / "results/opsweep.db")
    for rows in (
        project.json("query", "detail"),
        pq.read_table(project.root / "all.parquet").to_pylist(),
        frame.astype(object).where(frame.notna(), None).to_dict("records"),
    ):
        failed, passed = sorted(rows, key=lambda row: row["status"])
        assert failed.items() >= RECORD.items() and failed["failure_excess"] > 1
        assert {passed[name] for name in RECORD} == {None}
    assert sorted(frame["size"]) == [0, 3]


def test_csv_and_the_table_have_the_record(project):
    (row,) = csv.DictReader(io.StringIO(project("query", "failures", "--format", "csv").stdout))
    assert row.items() >= {name: str(value) for name, value in (RECORD | {"size": 3}).items()}.items()
    shown = project("query", "result", "--status", "FAIL").stdout
    assert "symptom=inaccurate check=worst phase=judging size=32 wrong=3" in shown


def test_the_record_survives_tt_metals_files(project):
    project("export", "results_export", "-o", "out")
    project("import", "out", "--store", "again.db")
    before, after = (project.json("query", "failures", *store)[0] for store in ([], ["--store", "again.db"]))
    assert after.items() >= RECORD.items() and after["failure_excess"] == before["failure_excess"]
