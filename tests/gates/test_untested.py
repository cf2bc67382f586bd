"""What was not tested is neither a pass nor the op's failure."""

MOSTLY_SKIPS = """
    import unittest
    parameters = {"s": {"n": range(40)}}
    def invalidate_vector(vector): return vector["n"] >= 10, "too large"
    def run(n):
        if n >= %d: raise unittest.SkipTest("no such library")
        return True, ""
"""
LIBRARY = """
    def misspelt(): return undefined
    def imports(): import gone_library
    def refuses(): raise TypeError("incompatible arguments")
    def reads(): open("table.bin")
    def miscalls(): refuses(1)
    def decorated(*given): return refuses(*given)
"""
BLAME = """
    import library, pathlib
    SWEEPS = ["name", "import", "bad import", "attribute", "nonsense", "reference"]
    SWEEPS += ["file", "path", "call", "keyword", "decorated"]
    OPS = ["library file", "library call"]
    OPS += ["library name", "library import", "refused", "returned None", "assertion"]
    parameters = {"s": {"how": SWEEPS + OPS}, "xfail": {"how": SWEEPS + OPS}}
    parameters["xfail_axes"] = {"what": ["axes"]}
    def reference(): return 1 / 0
    def run(how):
        if how == "name": undefined
        if how == "import": import gone_library
        if how == "bad import": import raises_on_import
        if how == "attribute": library.gone()
        if how == "reference": reference()
        if how == "file": open("golden.txt")
        if how == "path": pathlib.Path("golden.txt").read_text()
        if how == "call": library.refuses(1)
        if how == "keyword": library.refuses(fast=True)
        if how == "decorated": library.decorated(1)
        if how == "library file": library.reads()
        if how == "library call": library.miscalls()
        if how == "library name": library.misspelt()
        if how == "library import": library.imports()
        if how == "refused": library.refuses()
        if how == "returned None": None.shape
        assert how != "assertion"
        return 0.3
"""


def test_a_run_in_which_most_valid_vectors_have_no_verdict_is_an_error(project):
    project.sweep("m", MOSTLY_SKIPS % 5)
    project("run")
    project.pytest("--opsweep")
    project.sweep("m", MOSTLY_SKIPS % 4)
    assert "6 of 10 valid vectors reached no verdict" in project.error("run")
    assert "6 of 10 valid vectors" in project.pytest("--opsweep", status=5).stdout
    project.finish(project.python("-c", "import opsweep; assert not opsweep.run(in_process=True)"))
    project("run", "--allow-unsupported")
    project.pytest("--opsweep", "--opsweep-allow-unsupported")
    project.sweep("m", MOSTLY_SKIPS % 0)
    assert "nothing was run" in project.error("run", "--allow-unsupported")


def test_under_pytest_a_module_without_any_verdict_is_an_error(project):
    project.sweep("fine", "parameters = {'s': {'n': range(30)}}\ndef run(n): return True, ''")
    project.sweep("m", MOSTLY_SKIPS % 0)
    assert "every vector of sweeps/m.py" in project.pytest("--opsweep", status=5).stdout
    project.pytest("--opsweep", "--opsweep-allow-unsupported")


def test_a_shard_is_judged_by_its_own_vectors(project):
    source = """
        import os, opsweep
        parameters = {"s": {"n": range(9)}}
        def run(n):
            if "NO_LIBRARY" in os.environ: raise opsweep.Unsupported("no library")
            return True, ""
    """
    project.sweep("m", source)
    project("run", "--run-id", "N", "--shard", "1/3")
    project("run", "--run-id", "N", "--shard", "2/3")
    project.env["NO_LIBRARY"] = "1"
    assert "3 of 3 valid vectors" in project.error("run", "--run-id", "N", "--shard", "3/3")


def test_the_sweeps_mistakes_are_not_the_ops(project):
    project.write("library.py", LIBRARY)
    project.write("raises_on_import.py", "raise OSError('libkernels.so: no such file')")
    project.sweep("m", BLAME)
    project("run", status=2)
    found = {}
    for each in sorted(project.json("query", "detail"), key=lambda each: each["suite"]):
        how = next(iter(each["params"].values()))
        found.setdefault(how, []).append(each["kind"] if each["status"] == "NOT_RUN" else each["status"][:5])
    mistakes = ["name", "import", "bad import", "attribute", "nonsense", "reference"]
    mistakes += ["file", "path", "call", "keyword", "decorated"]
    assert found == {
        "axes": ["module"],
        **{how: ["module", "module"] for how in mistakes},
        **{f"library {what}": ["FAIL_", "FAIL_"] for what in ("name", "import", "file", "call")},
        **{how: ["FAIL_", "XFAIL"] for how in ("refused", "returned None", "assertion")},
    }
    assert (
        "16 failed, 18 deselected, 3 xfailed" in project.pytest("--opsweep", "-k", "xfail", status=1).stdout
    )


def test_an_xfail_suite_does_not_expect_a_mistake_in_its_kernel(project):
    source = """
        parameters = {"xfail": {"how": ["wrong", "name", "import"], "shape": [[8]]}}
        def reference(x): return -x
        def kernel(x, how):
            if how == "import": import gone_library
            return undefined(x) if how == "name" else x
    """
    project.sweep("m", source)
    project("run", status=2)
    found = {
        each["params"]["how"]: (each["status"], each["kind"]) for each in project.json("query", "detail")
    }
    assert found == {
        "wrong": ("XFAIL", "mismatch"),
        "name": ("NOT_RUN", "module"),
        "import": ("NOT_RUN", "module"),
    }


def test_a_breakdown_of_compare_is_not_the_ops_failure(project):
    source = """
        import opsweep, torch
        from opsweep.comparison import measurement
        parameters = {"xfail": {"n": [1]}}
        def run(n):
            compare = opsweep.compare
            measurement.torch = measurement.loops = None
            return compare(torch.ones(3), torch.ones(3))
    """
    project.sweep("m", source)
    assert "judging failed" in project.error("run", status=3)


def test_perf_keeps_a_first_call_that_was_wrong(project):
    source = """
        from collections import Counter
        parameters = {"s": {"wrong_call": [1, 2, 3]}}
        calls = Counter()
        def run(wrong_call):
            calls[wrong_call] += 1
            return calls[wrong_call] != wrong_call, ""
    """
    project.sweep("m", source)
    project("run", "--perf", status=1)
    assert {each["params"]["wrong_call"] for each in project.json("query", "failures")} == {1, 2}
