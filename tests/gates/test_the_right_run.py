"""The gate and the report judge this project's last run under this tag, and all of it."""

import json
from xml.etree import ElementTree

import pytest

SOUND = """
    import os

    parameters = {"nightly": {"n": [1, 2, 3, 4]}}

    def run(n):
        return not os.environ.get("BUG"), "wrong"
"""


@pytest.fixture
def project(project):
    project.env |= {"OPSWEEP_TAG": "nightly", "OPSWEEP_WORKERS": "1"}
    project.sweep("a", SOUND)
    project.sweep("b", SOUND)
    project("run")
    project("baseline")
    return project


def gate(project, *words, status=1):
    return {(each["change"], each["module"]) for each in project.json("diff", *words, status=status)}


def assert_no_tick(project, said, *words):
    summary = project("report", "--format", "markdown", "-o", "-", "--no-replay", *words).stdout
    assert "✅" not in summary and "Nothing has changed" not in summary and said in summary


@pytest.mark.parametrize("other", [{"OPSWEEP_TAG": "alice"}, {"OPSWEEP_PROJECT": "another"}], ids=str)
def test_a_later_run_of_another_is_not_the_last(project, other):
    usual = project.env
    project.env = usual | {"BUG": "1"}
    project("run", status=1)
    project.env = usual | other
    assert "there is no run last" in project.error("diff", "baseline")
    assert_no_tick(project, "8 results failed")
    project("run")
    project.env = usual
    assert gate(project, "baseline") == {("newly_failing", "a"), ("newly_failing", "b")}
    assert len(project.json("query", "failures")) == 8


def test_another_projects_passes_get_no_tick_here(project):
    project.env["OPSWEEP_PROJECT"] = "another"
    assert_no_tick(project, "has none here")


def test_the_failures_that_are_run_again_are_those_still_in_a_suite(project):
    def failing():
        return {(each["module"], each["params"]["n"]) for each in project.json("query", "failures")}

    project.env["BUG"] = "1"
    project("run", status=1)
    del project.env["BUG"]
    project("run", "--seed", "7")
    assert len(failing()) == 8
    assert_no_tick(project, "has not cleared 8", "--run-id", "last", "--no-baseline")
    project.sweep("a", SOUND.replace("1, 2, 3, 4", "1"))
    (project.root / "sweeps/b.py").unlink()
    project("run", "--failed")
    assert [each["params"] for each in project.json("query", "detail", "--run-id", "last")] == [{"n": 1}]
    assert failing() == set()


def test_a_run_that_failed_to_start_is_the_last(project):
    for name in "ab":
        project.sweep(name, "import gone")
    project("run", status=2)
    assert "gone" in project.error("diff", "baseline")
    assert "no selected vector ran" in project.error("baseline")
    assert_no_tick(project, "gone")
    assert "gone" in project("query", "runs").stdout


def test_a_module_that_does_not_import_fails_the_gate_though_it_is_new(project):
    project.sweep("c", "import gone")
    project("run", status=2)
    assert gate(project, "baseline") == gate(project) == {("incomplete", "c")}
    assert gate(project, "baseline", "--module-name", "a", status=0) == set()
    assert "<error" in project("report", "--format", "junit", "-o", "-").stdout
    project("run", "--module-name", "a")
    assert_no_tick(project, "gone", "--no-baseline")


def test_lost_shards_and_a_run_of_one_vector_get_no_tick(project):
    project("run", "--shard", "1/4")
    assert {change for change, _ in gate(project, "baseline")} == {"missing", "incomplete"}
    assert_no_tick(project, "2 of its 8 results")
    project("run")
    project("run", "--module-name", "a", "--where", "n=1")
    assert_no_tick(project, "no result for 7 vectors")
    assert_no_tick(project, "left out 7 vectors", "--no-baseline")


@pytest.mark.parametrize("edit", ["backend", "vector", "suite", "module"])
def test_what_vanishes_fails_the_gate_until_it_is_accepted(project, edit):
    if edit == "module":
        (project.root / "sweeps/b.py").unlink()
    else:
        old, new = {
            "backend": ("import os", "import os; backend = 'tensix'"),
            "vector": ("3, 4", "3"),
            "suite": ("nightly", "weekly"),
        }[edit]
        project.sweep("b", SOUND.replace(old, new))
    project("run")
    assert ("missing", "b") in gate(project, "baseline")
    project("baseline")
    assert gate(project, "baseline", status=0) == set()


def test_a_much_worse_failure_is_a_new_one(project):
    project.sweep(
        "scaled",
        """
        import os
        import torch

        parameters = {"nightly": {"op": ["exp"], "shape": [[32, 32]], "dtype": ["float32"]}}

        def kernel(x):
            return torch.exp(x) * float(os.environ["SCALE"])
        """,
    )
    only = ("--module-name", "scaled")
    project.env["SCALE"] = "1.001"
    project("run", *only, status=1)
    project("baseline")
    accepted = json.loads((project.root / "results/baseline.jsonl").read_text().splitlines()[-1])
    assert accepted["size"]["excess"] > 1
    project("run", *only, "--seed", "5", status=1)
    assert gate(project, "baseline", *only, status=0) == set()
    project.env["SCALE"] = "2"
    project("run", *only, status=1)
    (change,) = project.json("diff", "baseline", *only, status=1)
    assert change["change"] == "newly_failing" and "much worse" in change["detail"]


def test_having_no_failure_to_run_again_leaves_the_gate_green(project):
    assert "no failure on record" in project.error("run", "--failed")
    assert gate(project, "baseline", status=0) == set()


def test_sync_joins_no_shards_that_tested_different_code(project):
    project("run", "--run-id", "N", "--shard", "1/2", "--store", "one.db")
    project.sweep("b", SOUND.replace('"wrong"', '"incorrect"'))
    project("run", "--run-id", "N", "--shard", "2/2", "--store", "two.db")
    project("sync", "one.db", "all.db")
    assert "are not of one run: module" in project.error("sync", "two.db", "all.db")


def test_a_poor_pcc_may_still_get_much_worse(project):
    project.sweep("a", SOUND.replace('not os.environ.get("BUG"), "wrong"', 'False, os.environ["PCC"]'))
    for pcc, status in [("0.85", None), ("0.8", 0), ("0.3", 1)]:
        project.env["PCC"] = pcc
        project("run", status=1)
        if status is None:
            project("baseline")
        else:
            project("diff", "baseline", status=status)


@pytest.mark.parametrize(("size", "runs"), [(2, 0), (40, 1)], ids=["a whole module", "most of the run"])
def test_new_vectors_without_a_verdict_fail_the_run_and_the_gate(project, size, runs):
    source = f"""
        import pytest
        parameters = {{"s": {{"n": range({size})}}}}
        def run(n):
            if n >= {runs}: pytest.importorskip("gone_library")
            return True, ""
    """
    project.sweep("c", source)
    assert "verdict" in project.error("run")
    assert "incomplete" in {change for change, _ in gate(project, "baseline")}
    assert "<error" in project("report", "--format", "junit", "-o", "-").stdout
    assert gate(project, "baseline", "--module-name", "a", status=0) == set()
    project("run", "--allow-unsupported")
    project("diff", "baseline")


@pytest.mark.parametrize(
    ("words", "is_last"),
    [
        ("--shard 5/4", True),
        ("--run-id first", True),
        ("--resume --run-id nope", False),
        ("--failed --shard 5/4", False),
    ],
)
def test_a_refused_request_is_the_last_only_if_it_was_meant_as_a_new_run(project, words, is_last):
    project("run", "--run-id", "first")
    project.error("run", *words.split())
    project("diff", "baseline", status=2 if is_last else 0)


def test_an_id_beside_failed_names_an_earlier_run_or_the_new_one(project):
    project.env["BUG"] = "1"
    project("run", "--run-id", "first", "--module-name", "a", status=1)
    for shard in ("1/2", "2/2"):
        project("run", "--failed", "--run-id", "retry", "--shard", shard, status=None)
    assert len(project.json("query", "failures", "--run-id", "retry")) == 4
    del project.env["BUG"]
    assert project.json("run", "--failed", "--run-id", "retry")[0]["run_id"] != "retry"


def test_a_report_that_cannot_be_made_leaves_no_green_file(project):
    files = [project.root / name for name in ("page.html", "summary.md", "junit.xml")]
    words = ["report", "--run-id", "last", "--no-replay", *(f"-o{each}" for each in files)]
    project(*words)
    for name in "ab":
        project.sweep(name, "import gone")
    project("run", status=2)
    project.error(*words)
    assert all("No module named" in each.read_text() for each in files)
    assert ElementTree.parse(files[2]).find(".//error") is not None


def test_a_shard_that_runs_again_keeps_its_first_failure(project):
    project.env["BUG"] = "1"
    project("run", "--run-id", "N", "--shard", "1/1", status=1)
    del project.env["BUG"]
    project("run", "--run-id", "N", "--shard", "1/1", status=1)
    assert len(project.json("query", "failures", "--run-id", "N")) == 8


def test_shards_that_start_together_are_held_to_the_same_code(project):
    # Each is past its look for the run before either has stored it.
    waiting = """
    import time
    open(f"started-{os.environ['SHARD']}", "w").close()
    while not (os.path.exists("started-1") and os.path.exists("started-2")):
        time.sleep(0.02)
    """
    shards = []
    for number in (1, 2):
        project.write(f"clone{number}/sweeps/a.py", f"{SOUND}{waiting}# {number}")
        project.env["SHARD"] = str(number)
        words = ["--run-id", "N", "--shard", f"{number}/2", "--sweeps", f"clone{number}/sweeps"]
        shards.append(project.start("run", *words))
    assert 2 in [project.finish(each, None).returncode for each in shards]
    assert "not of one run" in project("diff", "baseline", "N", "--module-name", "a", status=None).stdout


@pytest.mark.parametrize("source", ["results/opsweep.db", "fresh.db"])
def test_sync_takes_a_deleted_module_out_of_view(project, source):
    project.env["BUG"] = "1"
    project("run", status=1)
    project("sync", "results/opsweep.db", "team.db")
    (project.root / "sweeps/b.py").unlink()
    project("run", "--store", source, status=1)
    project("sync", source, "team.db")
    assert {each["module"] for each in project.json("query", "failures", "--store", "team.db")} == {"a"}
