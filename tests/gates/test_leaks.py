"""What one module or vector does to its process changes no other's verdict."""

import pytest

CHANGES = """
    import os, torch
    torch.set_default_dtype(torch.float64)
    torch.set_flush_denormal(True)
    torch.set_grad_enabled(False)
    os.environ["LEAKED"] = "1"
"""
CHECKS = """
    import os, torch
    parameters = {"s": {"n": [0, 1, 2, 3]}}
    def run(n):
        changed = [
            torch.get_default_dtype() == torch.float64,
            float(torch.tensor(1e-37, dtype=torch.float32) / 100) == 0,
            not torch.is_grad_enabled(),
            "LEAKED" in os.environ,
        ]
        return changed[n] == %s, ""
"""
WAYS = [["run", "--workers", "1"], ["run", "--in-process"], ["pytest"]]


def outcome(project, way, status):
    if way == ["pytest"]:
        return project.pytest("--opsweep", "sweeps", status=status).stdout
    return project(*way, status=status).stderr


@pytest.mark.parametrize("way", WAYS, ids=" ".join)
def test_what_an_import_sets_holds_for_the_modules_that_make_it_and_no_other(project, way):
    project.write("switches.py", CHANGES)
    project.sweep("a", CHANGES + CHECKS % True)
    project.sweep("b", CHECKS % False)
    project.sweep("c", "    import switches" + CHECKS % True)
    project.sweep("d", CHECKS % False)
    project.sweep("e", "    from switches import os" + CHECKS % True)
    assert "20 passed" in outcome(project, way, 0)


PATCHES = """
    import importlib, math, torch, unittest.mock
    import kernels
    torch.exp, math.sqrt = torch.sin, unittest.mock.Mock(return_value=0)
    torch.Tensor.neg = kernels.Kernel.go = kernels.double = lambda *_: 0
    kernels.BLOCK = importlib.import_module("late").BLOCK = 0
"""
SEES_PATCHES = """
    import math, torch
    import kernels, late
    parameters = {"s": {"n": range(7)}}
    def run(n):
        one = torch.ones(())
        values = [torch.exp(one - 1), math.sqrt(1), one.neg(), kernels.Kernel().go(), kernels.double(1)]
        return bool([*values, kernels.BLOCK, late.BLOCK][n] == 0) == %s, ""
"""


@pytest.mark.parametrize("way", WAYS, ids=" ".join)
def test_a_patched_function_holds_for_the_modules_that_patch_it_and_no_other(project, way):
    project.write(
        "kernels.py", "BLOCK = 1\ndef double(x): return 2 * x\nclass Kernel:\n def go(self): return 1"
    )
    project.write("late.py", "BLOCK = 1")
    project.write("patching.py", PATCHES)
    project.sweep("a", PATCHES + SEES_PATCHES % True)
    project.sweep("b", SEES_PATCHES % False)
    project.sweep("c", "    import patching" + SEES_PATCHES % True)
    project.sweep("d", SEES_PATCHES % False)
    project.sweep("e", "    import patching" + SEES_PATCHES % True)
    assert "35 passed" in outcome(project, way, 0)


@pytest.mark.parametrize("way", WAYS, ids=" ".join)
def test_an_exit_in_native_code_is_not_green(project, way):
    source = """
        import ctypes
        parameters = {"s": {"n": [1, 2]}}
        def run(n): return n == 1 or ctypes.CDLL(None).exit(0), ""
    """
    project.sweep("m", source)
    said = outcome(project, way, 1 if "--workers" in way else 3)
    assert ("native code called exit()" in said) == ("--in-process" in way)


def test_a_worker_serves_one_module_and_every_vector_runs_once(project):
    source = """
        import builtins, time
        builtins.seen = [*getattr(builtins, "seen", []), __name__]
        parameters = {"s": {"n": range(%d)}}
        def run(n): return time.sleep(0.25 if n == 7 else 0) or len(builtins.seen) == 1, ""
    """
    sizes = [1, 300, 2, 9, 1, 1, 50]
    for number, size in enumerate(sizes):
        project.sweep(f"m{number}", source % size)
    assert [each["passed"] for each in project.json("run", "--workers", "3")] == sizes


@pytest.mark.parametrize("way", WAYS, ids=" ".join)
def test_a_vectors_chdir_does_not_reach_the_next(project, way):
    source = """
        import os
        parameters = {"s": {"n": [1, 2, 3]}}
        def run(n):
            os.chdir("sweeps")
            return True, ""
    """
    project.sweep("m", source)
    assert "3 passed" in outcome(project, way, 0)


@pytest.mark.parametrize(
    ("closing", "summary"),
    [
        ("os.closerange(3, 256)", "20 passed"),
        ("os.close(1)", "20 passed"),
        ("sys.stdout.close()", "20 passed"),
        ("os.closerange(3, 4096)", "19 passed, 1 failed"),
    ],
)
def test_a_closed_descriptor_does_not_fail_the_next_vector(project, closing, summary):
    source = f"""
        import os, sys
        parameters = {{"s": {{"n": range(20)}}}}
        log = open(os.devnull, "wb", buffering=0)
        def run(n):
            print(log.write(b"."))
            if n == 3: {closing}
            return True, ""
    """
    project.sweep("m", source)
    assert summary in project("run", "--workers", "1", status=int("failed" in summary)).stderr


@pytest.mark.parametrize("way", WAYS, ids=" ".join)
def test_a_stray_fork_or_an_exit_loses_no_result(project, way):
    source = """
        import os
        parameters = {"s": {"how": ["fork", "fork and exit", "fine", "exit", "last"]}}
        if child := os.fork(): os.waitpid(child, 0)
        def run(how):
            if how.startswith("fork"):
                if (child := os.fork()) == 0:
                    return (False, "the copy") if how == "fork" else exit(7)
                return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (0 if how == "fork" else 7), ""
            if how == "exit": os._exit(0)
            return True, ""
    """
    project.sweep("m", source)
    said = outcome(project, way, 1)
    assert "4 passed" in said and "1 failed" in said
    if way != ["pytest"]:
        assert [each["params"]["how"] for each in project.json("query", "failures")] == ["exit"]


def test_a_run_that_lacks_a_result_is_not_green(project):
    source = """
        import sqlite3, time
        parameters = {"s": {"n": [1, 2]}}
        def run(n):
            while n == 2:
                with sqlite3.connect("results/opsweep.db") as store:
                    if store.execute("UPDATE result_groups SET run_id = 'another'").rowcount: break
                time.sleep(0.05)
            return True, ""
    """
    project.sweep("m", source)
    assert "have no result" in project.error("run", "--workers", "1", status=3)
