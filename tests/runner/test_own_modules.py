"""Modules with `inputs` and `reference`, through the commands."""

import pytest

BLAME = """
import os, time, torch
TIMEOUT = 1
HOW = ["fine", "inputs raise", "inputs crash", "reference raises", "reference crashes"]
HOW += ["reference is slow", "kernel hangs"]
parameters = {"nightly": {"how": HOW}, "xfail": {"how": ["reference raises"]}}

def inputs(how):
    if how == "inputs raise":
        undefined
    if how == "inputs crash":
        os.abort()
    return {"x": torch.randn(4)}

def reference(x, how):
    if how == "reference raises":
        x.nosuch()
    if how == "reference crashes":
        os.abort()
    time.sleep(2 if how == "reference is slow" else 0)
    return -x

def kernel(x, how):
    time.sleep(60 if how == "kernel hangs" else 0)
    return -x
"""
KERNELS = """
import torch

def attend(q, k, v, lse):
    rows = k.shape[0] // 16 * 16 or len(k)  # BUG
    scores = q.float() @ k[:rows].float().T / q.shape[1] ** 0.5
    lse.copy_(scores.logsumexp(-1))
    return (scores.softmax(-1).to(v.dtype) @ v[:rows]), scores.argmax(-1).int()
"""
ATTENTION = """
import torch
from kernels import attend as kernel

parameters = {"nightly": {"M": [3, 40], "N": [16, 48, 50, 70], "dtype": [torch.bfloat16, torch.float32]}}
mutates = ["lse"]

def inputs(M, N, dtype):
    q, k, v = (torch.randn(rows, 32).to(dtype) for rows in (M, N, N))
    return {"q": q, "k": k, "v": v, "lse": torch.zeros(M)}

def reference(q, k, v):
    scores = q @ k.T / q.shape[1] ** 0.5
    return scores.softmax(-1) @ v, scores.argmax(-1), scores.logsumexp(-1)
"""


def test_time_and_errors_in_inputs_and_reference_are_the_modules(project):
    project.sweep("m", BLAME)
    assert "5 could not be run, for a mistake in the sweep" in project("run", status=2).stderr
    found = {
        (each["suite"], each["params"]["how"]): (
            each["status"],
            each["kind"],
            each["failure_phase"],
            each["failure_symptom"],
        )
        for each in project.json("query", "detail")
    }
    assert found == {
        ("nightly", "fine"): ("PASS", None, None, None),
        ("nightly", "inputs raise"): ("NOT_RUN", "module", "inputs", "exception"),
        ("nightly", "inputs crash"): ("NOT_RUN", "module", "inputs", "crash"),
        ("nightly", "reference raises"): ("NOT_RUN", "module", "reference", "exception"),
        ("nightly", "reference crashes"): ("NOT_RUN", "module", "reference", "crash"),
        ("nightly", "reference is slow"): ("PASS", None, None, None),
        ("nightly", "kernel hangs"): ("FAIL_CRASH_HANG", "timeout", "kernel", "timeout"),
        ("xfail", "reference raises"): ("NOT_RUN", "module", "reference", "exception"),
    }


def test_a_fault_goes_from_the_run_to_a_repro_that_its_fix_passes(project):
    project.write("kernels.py", KERNELS)
    project.sweep("attention", ATTENTION)
    assert "8 passed, 8 failed" in project("run", status=1).stderr
    (group,) = project.json("triage")
    assert (group["params"], group["cause"]) == (["N"], "kernel")
    assert project.json("explain")["cause"] == "kernel"
    shrunk = project.json("shrink")
    assert (shrunk["params"]["M"], shrunk["params"]["N"]) == (1, 17)
    assert "8 failed, 8 passed" in project.pytest("--opsweep", "sweeps", status=1).stdout

    project("repro", "-o", "test_bug.py")
    assert "import opsweep" not in (project.root / "test_bug.py").read_text().replace(
        "from opsweep", "import opsweep"
    )
    assert "8 failed" in project.pytest("test_bug.py", status=1).stdout
    project.write("kernels.py", KERNELS.replace("k.shape[0] // 16 * 16 or len(k)", "len(k)"))
    assert "8 passed" in project.pytest("test_bug.py").stdout


@pytest.mark.parametrize(
    "module",
    [
        """
        parameters = {"s": {"op": ["exp"], "shape": [[4, 9]], "layout": ["strided"], "range": [(-1, 1)]}}
        def kernel(out, x):
            out.copy_(x.exp() * GAIN)
        """,
        """
        parameters = {"s": {"shape": [[9, 30]], "dtype": ["bfloat16"], "range": [(100, 110)], "gain": [0.1]}}
        def reference(x, gain):
            return (x * gain).argmin(-1, True), x * gain
        def kernel(x, gain):
            return 29 - (x * (2 - GAIN * GAIN)).flip(-1).argmin(-1, True), x * gain
        def canonical(outputs, x):
            return x.gather(-1, outputs[0]), outputs[1]
        """,
        """
        parameters = {"s": {"op": ["topk"], "shape": [[9, 30]], "dtype": ["bfloat16"], "range": [(100, 102)]}}
        def kernel(x):
            values, indices = x.flip(-1).topk(1)
            return values, (29 - indices) // GAIN
        """,
        """
        parameters = {"s": {"op": ["neg"], "shape": [[9, 30]]}}
        def kernel(x):
            return (-x if GAIN == 1 else x.neg_()).numpy()
        """,
    ],
    ids=["out", "canonical", "ties", "overwrite"],
)
def test_a_repro_gives_the_runs_verdict(project, module):
    file = project.sweep("m", module)
    text = file.read_text()
    file.write_text(f"GAIN = 2\n{text}")
    project("run", status=1)
    project("repro", "-o", "test_bug.py")
    assert "from opsweep" not in (project.root / "test_bug.py").read_text()
    assert "AssertionError" in project.pytest("test_bug.py", status=1).stdout
    file.write_text(f"GAIN = 1\n{text}")
    project("run")
    project.pytest("test_bug.py")
