"""Failures that need earlier calls, from the run to the repro."""

WEDGING = """
import os, time

TIMEOUT = 2
parameters = {{"s": {{"op": ["neg"], "shape": [[rows, 40] for rows in range(2, 12)]}}}}
seen = set()

def kernel(x):
    if {{3, 6}} <= seen and len(x) == 10:
        {fault}
    seen.add(len(x))
    return -x
"""


def rows(sequence):
    return [each["params"]["shape"][0] for each in sequence]


def test_a_hang_that_needs_two_earlier_vectors(project):
    project.sweep("m", WEDGING.format(fault="time.sleep(60)"))
    project("run", "--workers", "1", status=1)
    found = project.json("explain")
    assert (found["cause"], rows(found["sequence"])) == ("state", [3, 6])
    project("repro", "-o", "test_bug.py")
    assert "timed out after 2 s" in project.pytest("test_bug.py", status=1).stdout
    project.sweep("m", WEDGING.format(fault="pass"))
    project.pytest("test_bug.py")


def test_triage_gives_no_rule_and_shrink_simplifies_the_whole_sequence(project):
    project.sweep("m", WEDGING.format(fault="return x.clone()"))
    project("run", "--workers", "1", status=1)
    (group,) = project.json("triage")
    assert (group["cause"], group["rule"], group["params"]) == ("state", None, [])
    assert group["title"] == "neg is inaccurate after earlier calls"
    shrunk = project.json("shrink")
    shapes = [each["params"]["shape"] for each in (*shrunk["sequence"], shrunk)]
    assert (shrunk["cause"], [each[0] for each in shapes]) == ("state", [3, 6, 10])
    assert all(each[1:] in ([], [1]) for each in shapes)
    project("repro", "--vector-id", shrunk["vector_id"], "-o", "test_bug.py")
    assert "past the error limit" in project.pytest("test_bug.py", status=1).stdout


def test_a_stale_workspace_is_state_whichever_call_shows_it(project):
    source = """
        import torch
        parameters = {"s": {"op": ["abs"], "shape": [[4, 33]]}}
        kept = {}

        def kernel(x):
            return kept.setdefault(x.shape, torch.zeros_like(x)).add_(x.abs()).clone()
    """
    project.sweep("m", source)
    project("run", "--workers", "1", "--repeat", "2", status=1)
    results = project.json("query", "failures")
    assert {each["failure_call"] for each in results} == {None, 2}
    for result in results:
        found = project.json("explain", "--data-seed", result["data_seed"])
        assert (found["cause"], len(found["sequence"])) == ("state", 1)
    (group,) = project.json("triage")
    assert (group["cause"], group["repeatability"]) == ("state", "")


def test_new_data_that_fails_alone_is_the_kernels_fault(project):
    source = """
        import torch
        parameters = {"s": {"op": ["neg"], "shape": [[8]]}}
        torch.manual_seed(5)
        EASY = torch.empty(8).uniform_(-100, 100)

        def kernel(x):
            return -x if torch.equal(x, EASY) else x.clone()
    """
    project.sweep("m", source)
    project("run", "--data-seed", "5", status=1)
    assert project.json("query", "failures")[0]["failure_call"] == 3
    found = project.json("explain")
    assert (found["cause"], found["sequence"]) == ("kernel", [])
    assert "the wrong elements are about -1 times the reference" in found["patterns"]


def test_unknown_where_no_sequence_brings_it_back(project):
    project.sweep("m", WEDGING.format(fault='os.path.exists("unlucky") and os.abort()'))
    unlucky = project.write("unlucky", "")
    project("run", "--workers", "1", status=1)
    unlucky.unlink()
    found = project.json("explain")
    assert found["cause"] == "unknown"
    assert "after the 8 vector(s) that ran before it" in found["notes"][0]
    assert "doesn't fail as it did" in project("repro", "--no-check").stderr


def test_a_failure_that_comes_and_goes_is_not_state(project):
    source = """
        import os
        parameters = {"s": {"op": ["neg"], "shape": [[1], [2]]}}

        def kernel(x):
            if len(x) == 2:
                with open("count", "a") as count:
                    count.write("x")
                if os.path.getsize("count") in (1, 3):
                    os.abort()
            return -x
    """
    project.sweep("m", source)
    project("run", "--workers", "1", status=1)
    found = project.json("explain")
    assert (found["cause"], "now and then" in found["notes"][0]) == ("unknown", True)


def test_the_run_counts_results_that_vary(project):
    source = """
        import torch
        parameters = {"s": {"op": ["sum"], "shape": [[8, 4096]]}}

        def kernel(x):
            return x[:, torch.randperm(4096)].sum(-1, keepdim=True)
    """
    project.sweep("m", source)
    assert "1 of the passes gave another result" in project("run").stderr
    assert "varies between equal calls" in project("query", "detail").stdout
