import csv
import io
import math
import subprocess

import pytest

import opsweep
from support import Project

MODULE = """
    import os
    axes = {"dtype": ["float32", "bfloat16"], "shape": [(1, 32), (2, 20)], "status": ["=1+1"]}
    parameters = {"nightly": axes}
    def run(dtype, shape, status, device):
        if dtype == "float32" or os.path.exists("fixed"): return True, "1.0"
        return False, ["", "Max ATOL Delta: inf, PCC: nan", "=cmd() PCC: 0.5"][shape[0]]
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Both modules failed for bfloat16 in run `first`. Only `unary.exp` was fixed, in run `second`."""
    made = Project(tmp_path_factory.mktemp("query"))
    made.sweep("unary.exp", MODULE)
    made.sweep("unary.log", MODULE)
    made("run", "--run-id", "first", status=1)
    made.write("fixed", "")
    made("run", "--run-id", "second", "--module-name", "*.exp")
    return made


def test_summary_counts_each_vectors_latest_result(project):
    def failed(*args):
        return {each["module"]: (each["failed"], each["total"]) for each in project.json(*args)}

    assert failed("query", "summary") == {"unary.exp": (0, 4), "unary.log": (2, 4)}
    assert failed("query", "--run-id", "fi", "summary") == {"unary.exp": (2, 4), "unary.log": (2, 4)}
    assert failed("query", "--all", "--where", "shape=1x32") == {"unary.exp": (1, 4), "unary.log": (1, 2)}
    assert project("query").stdout.splitlines()[-1].split() == ["total", "6", "2"]


@pytest.mark.parametrize(
    ("args", "count"),
    [
        (["--module-name", "unary"], 8),
        (["--module-name", "unary", "--skip-modules", "unary.log"], 4),
        (["--suite-name", "nightly", "--status", "pass"], 6),
        (["--status", "FAIL", "--kind", "mismatch", "--all"], 4),
        (["--where", "dtype=bfloat16", "--where", "shape=(2, 20)"], 2),
        (["--metric", "pcc<0.99"], 1),
        (["--metric", "pcc>=0.5"], 7),
        (["--metric", "atol>1e300"], 1),
        (["--limit", "3"], 3),
    ],
    ids=str,
)
def test_filters(project, args, count):
    assert len(project.json("query", "detail", *args)) == count


def test_one_failure_through_every_view(project):
    failure = project.json(
        "query", "failures", "--run-id", "first", "--module-name", "unary.exp", "--metric", "atol>0"
    )[0]
    assert (failure["pcc"], failure["atol"], failure["rtol"]) == ("nan", "inf", None)
    assert failure["params"] == {"dtype": "bfloat16", "shape": [1, 32], "status": "=1+1"}
    one = ["--vector-id", failure["vector_id"][:9].upper()]
    assert [each["status"][:4] for each in project.json("query", "history", *one)] == ["FAIL", "PASS"]
    assert project.json("query", "vector", *one)[0]["params"] == failure["params"]
    assert project.json("query", "result", *one)[0]["run_id"] == "second"
    assert len(project.json("query", "detail", "--data-seed", failure["data_seed"])) == 2
    assert [(each["run_id"], each["failed"]) for each in project.json("query", "runs")] == [
        ("second", 0),
        ("first", 4),
    ]
    for view in ("detail", "vector", "result", "history"):
        assert failure["vector_id"][:8] in project("query", view, *one).stdout


def test_csv_has_a_column_an_axis_and_no_formula(project):
    rows = list(csv.DictReader(io.StringIO(project("query", "failures", "--format", "csv").stdout)))
    (row,) = [each for each in rows if each["shape"] == "(2, 20)"]
    assert (row["status"], row["params.status"], row["pcc"]) == ("FAIL_ASSERT_EXCEPTION", "'=1+1", "0.5")
    assert row["message"] == "'=cmd() PCC: 0.5"


def test_results_as_a_dataframe(project):
    frame = opsweep.results(project.root / "results/opsweep.db", module="unary.log")
    assert frame.groupby("dtype").status.agg(set).to_dict() == {
        "bfloat16": {"FAIL_ASSERT_EXCEPTION"},
        "float32": {"PASS"},
    }
    assert (
        frame.groupby("shape").size().to_dict() == {(1, 32): 2, (2, 20): 2} and frame.atol.max() == math.inf
    )
    assert opsweep.results(project.root / "results/opsweep.db", status="XPASS").empty


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--module-name", "unary.lgo"], "did you mean 'unary.log'"),
        (["--suite-name", "night"], "did you mean 'nightly'"),
        (["--run-id", "frist"], "did you mean 'first'"),
        (["--vector-id", "zz"], "unknown vector id 'zz'"),
        (["--vector-id", "%"], "unknown vector id"),
        (["--where", "dtpe=x"], "did you mean 'dtype'"),
        (["--where", "dtype"], "PARAM=VALUE"),
        (["--metric", "pcc"], "pcc<0.99"),
        (["--status", "PASSED"], "did you mean 'PASS'"),
        (["--tag", "'; DROP TABLE results; --"], "unknown tag"),
        (["--store", "nowhere.db"], "no store at nowhere.db"),
        (["--store", "sweeps/unary/exp.py"], "corrupt, or not an opsweep store"),
    ],
    ids=str,
)
def test_bad_input_names_the_cause(project, args, cause):
    assert cause in project.error("query", "detail", *args)


def test_an_ambiguous_prefix_is_refused():
    with pytest.raises(opsweep.OpsweepError, match="ambiguous: it begins ab1, ab2"):
        opsweep.query.check_prefixes(["ab"], ["ab1", "ab2"])


@pytest.mark.parametrize("args", [["--help"], ["query", "failures"]], ids=str)
def test_help_and_queries_import_nothing_heavy(project, args):
    imports = project.finish(project.python("-X", "importtime", "-m", "opsweep", *args)).stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in imported and not imported & {"torch", "numba", "numpy", "pandas", "alembic"}


def test_a_reader_that_leaves_early_is_no_error(project):
    process = project.start("query", "result", "--all", stdout=subprocess.PIPE)
    process.stdout.close()
    assert process.stderr.read() == "" and process.wait() == 0
