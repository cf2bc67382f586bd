"""`opsweep repro` and pytest, as a user runs them."""

import re
import shutil

import pytest

from support import Project

KERNEL = """
    import os, time, torch
    from fault import BROKEN

    TIMEOUT = {timeout}
    parameters = {{"s": {{"op": ["gelu"], "shape": [[4, 64]], "mode": {modes}}}}}

    def kernel(x, mode):
        if BROKEN and mode == "crash":
            os.abort()
        if BROKEN and mode == "exit":
            os._exit(0)
        if BROKEN and mode == "hang":
            time.sleep(600)
        if BROKEN and mode == "raise":
            raise RuntimeError("Unsupported DataType")
        return x * torch.sigmoid(1.702 * x) if BROKEN else torch.nn.functional.gelu(x)
"""
OWN_RUN = """
    import enum, os, random, time
    from fault import BROKEN

    class Mode(enum.Enum):
        WRONG = 1

    TIMEOUT = {timeout}
    parameters = {{"s": {{"mode": {modes}}}}}

    def run(mode, device):
        if BROKEN and mode == "crash":
            os.abort()
        if BROKEN and mode == "hang":
            time.sleep(600)
        return not BROKEN, f"drew {{random.random()}}"
"""
CUSTOM = """
    from fault import BROKEN

    parameters = {"xfail": {"shape": [[8, 8]], "gain": [3]}}

    def reference(x, y, gain):
        return x * gain + y, x > y

    def kernel(x, y, gain):
        return x.clone().mul_(gain + BROKEN) + y, x > y
"""


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("repro"))
    project.write("fault.py", "BROKEN = True")
    project.sweep("kernels.gelu", KERNEL.format(timeout=60, modes=["wrong", "raise", "exit"]))
    project.sweep("kernels.stuck", KERNEL.format(timeout=2, modes=["hang"]))
    project.sweep("own", OWN_RUN.format(timeout=60, modes='["wrong", "crash", Mode.WRONG]'))
    project.sweep("own_stuck", OWN_RUN.format(timeout=2, modes=["hang"]))
    project.sweep("custom", CUSTOM)
    project.sweep("fine", 'parameters = {"s": {"op": ["exp"], "shape": [[4]]}}')
    project.sweep("overflow", 'parameters = {"s": {"op": ["exp2"], "shape": [[64]], "ulp": [0]}}')
    project("run", status=1)
    return project


def test_every_kind_fails_in_a_clone_and_passes_once_fixed(failed, tmp_path):
    failed(
        "repro",
        "--skip-modules",
        "overflow",
        "--status",
        "FAIL,XFAIL",
        "--no-check",
        "-o",
        "tests/test_bugs.py",
    )
    clone = Project(tmp_path / "clone")
    shutil.copytree(failed.root, clone.root, ignore=shutil.ignore_patterns("results", "__pycache__"))

    output = clone.pytest("tests/test_bugs.py", status=1).stdout
    assert re.search(r"^9 failed in", output, re.MULTILINE)
    assert "Unsupported DataType" in output
    assert "Timeout (0:00:02)" in output
    assert "SIGABRT" in output
    for result in failed.json("query", "failures", "--module-name", "own", "--kind", "mismatch"):
        assert f"AssertionError: {result['message']}" in output

    clone.write("fault.py", "BROKEN = False  # fixed")
    assert re.search(r"^9 passed in", clone.pytest("tests/test_bugs.py").stdout, re.MULTILINE)
    assert not (clone.root / "results").exists()


def test_limit_says_what_it_left_out(failed):
    done = failed("repro", "--module-name", "own", "--limit", "2", "--no-check")
    assert done.stdout.count("def test_") == 2
    assert "--limit 0" in done.stderr


def test_expected_failures_count_where_there_are_no_others(failed):
    report = failed("repro", "--module-name", "custom", "--issue").stdout
    assert "```python" in report and "This test was run, and fails." in report
    assert "(sweep.reference, " in report


def test_each_test_is_run_before_it_is_handed_over(project):
    source = """
        import os, time, torch
        parameters = {"s": {"op": ["neg"], "shape": [[size] for size in range(1, 6)]}}

        def kernel(x):
            if "LATER" in os.environ and len(x) in (1, 3, 4):
                time.sleep(600 * int(os.environ["LATER"]))
                return -x if len(x) < 4 else 1 / 0
            return x.clone() if len(x) != 2 else torch.tensor([float("nan"), -x[1]])
    """
    project.sweep("m", source)
    project("run", "--workers", "1", status=1)
    later = Project(project.root, {"LATER": "0"})
    said = later("repro", "-o", "test_bug.py", status=1).stderr
    assert "ran 5 tests: 2 passed, 2 failed, 1 failed in another way" in said
    assert "passes, so it doesn't show the failure" in said and "but with ZeroDivisionError" in said
    stored = project.json("query", "failures", "--where", "shape=[2]")[0]
    shown = project.pytest("test_bug.py", "-k", stored["vector_id"][:8], status=1).stdout
    assert f"(PCC {stored['pcc']}): {stored['message'].partition(' (')[0]}" in shown
    later.env["LATER"] = "1"
    said = later("repro", "--where", "shape=[1]", "--timeout", "1").stderr
    assert "did not run 1 test: there was no time left" in said


def test_refusals(failed):
    assert "no failure matches" in failed.error("repro", "--module-name", "fine")
    assert "holds something else" in failed.error(
        "repro", "--module-name", "own", "--no-check", "-o", "sweeps/fine.py"
    )
    assert "parameters" in (failed.root / "sweeps/fine.py").read_text()
