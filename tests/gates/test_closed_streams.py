"""A command's exit status doesn't depend on who reads its output."""

import os
import subprocess

import pytest

from support import Project

SWEEP = """
    import os
    parameters = {"s": {"n": list(range(300))}}
    def run(n): return not os.environ.get("BUG"), "bad"
"""
COMMANDS = [
    (["run"], 1),
    (["run", "--in-process", "--format", "json"], 1),
    (["diff", "baseline", "--limit", "0"], 1),
    (["diff", "baseline", "--format", "json"], 1),
    (["diff", "baseline", "--format", "csv"], 1),
    (["generate", "--sweeps", "broken"], 2),
    (["list", "suites", "--sweeps", "broken"], 2),
    (["query", "--run-id", "none"], 2),
    (["query", "--no-such-option"], 2),
    (["query", "detail", "--format", "json"], 0),
    (["report", "--format", "junit", "-o", "-"], 0),
    (["--help"], 0),
]


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("failing"))
    project.sweep("m", SWEEP)
    project.write("broken/m.py", SWEEP)
    project.write("broken/bad.py", "import no_such_module")
    project("run")
    project("baseline")
    project.env["BUG"] = "1"
    project("run", status=1)
    return project


@pytest.mark.parametrize(("words", "status"), COMMANDS, ids=[" ".join(words) for words, _ in COMMANDS])
def test_a_reader_that_has_left_changes_no_status(failing, words, status):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        failing.finish(failing.start(*words, stdout=pipe, stderr=subprocess.STDOUT), status)


@pytest.mark.parametrize("closed", [(1,), (0, 1, 2)])
def test_a_run_without_its_streams_stores_every_result(failing, closed):
    name = f"without-{len(closed)}"
    process = failing.start("run", "--run-id", name, preexec_fn=lambda: list(map(os.close, closed)))
    assert "Traceback" not in failing.finish(process, status=1).stderr
    assert len(failing.json("query", "failures", "--run-id", name, "--limit", 0)) == 300
