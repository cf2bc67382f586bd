import re
import subprocess
from xml.etree import ElementTree

import pytest

OUTCOMES = """
    import pytest

    parameters = {
        "nightly": {"case": ["good", "wrong", "raises", "invalid", "skips"], "shape": [[2, 32]]},
        "xfail": {"case": ["good", "wrong", "raises"], "shape": [[2, 32]]},
    }

    def invalidate_vector(vector):
        return vector["case"] == "invalid", "no such thing"

    def run(case, shape):
        secret = 6 * 7
        if case == "raises":
            raise ValueError("it broke")
        if case == "skips":
            pytest.skip("not on this machine")
        return case == "good", "0.5"
"""
DRAWS = """
    import random

    parameters = {"nightly": {"a": range(6), "b": [random.random() for _ in range(4)], "c": "xyz".split("y")}}

    def run(a, b, c):
        return False, f"drew {random.random()}"
"""


@pytest.fixture(autouse=True)
def quick_start(project):
    project.env["PYTEST_ADDOPTS"] = "-p no:hypothesispytest -p no:anyio --assert=plain"


def cases(project, *args, status=1):
    """Each test's name, outcome, text and properties."""
    project.pytest("--opsweep", "--junitxml=out.xml", "-o", "junit_family=xunit1", *args, status=status)
    found = {}
    for case in ElementTree.parse(project.root / "out.xml").iter("testcase"):
        verdict = next((each for each in case if each.tag != "properties"), None)
        found[case.get("classname").rpartition(".")[2], case.get("name")] = {
            "outcome": "passed" if verdict is None else verdict.get("type", verdict.tag),
            "text": "" if verdict is None else f"{verdict.get('message')}\n{verdict.text}",
            **{each.get("name"): each.get("value") for each in case.iter("property")},
        }
    return found


def debugged(project, *args, commands):
    process = project.python("-m", "pytest", "--opsweep", "--pdb", "-x", *args, stdin=subprocess.PIPE)
    return process.communicate("\n".join([*commands, "quit\n"]), timeout=300)[0]


def test_it_loads_nothing_and_collects_nothing_unless_asked(project):
    project.sweep("outcomes", OUTCOMES)
    project.write(
        "test_plain.py",
        """
        import sys

        def test_light():
            assert {name for name in sys.modules if "opsweep" in name} == {"opsweep", "opsweep.pytest_plugin"}
            assert not {"torch", "numba", "msgspec"} & set(sys.modules)
        """,
    )
    assert "1 passed in" in project.pytest().stdout


def test_each_status_becomes_pytests_own_outcome(project):
    project.sweep("outcomes", OUTCOMES)
    project.sweep("shared_code", "VALUE = 1")
    found = {(suite, name.partition(",")[0]): case for (suite, name), case in cases(project).items()}
    assert {key: case["outcome"] for key, case in found.items()} == {
        ("nightly", "case:good"): "passed",
        ("nightly", "case:wrong"): "failure",
        ("nightly", "case:raises"): "failure",
        ("nightly", "case:invalid"): "pytest.skip",
        ("nightly", "case:skips"): "pytest.skip",
        ("xfail", "case:good"): "passed",
        ("xfail", "case:wrong"): "pytest.xfail",
        ("xfail", "case:raises"): "pytest.xfail",
    }
    assert "invalid: no such thing" in found["nightly", "case:invalid"]["text"]
    assert found["nightly", "case:wrong"]["pcc"] == "0.5"
    trace = found["nightly", "case:raises"]["text"]
    assert 'raise ValueError("it broke")' in trace
    assert "executor.py" not in trace and "pluggy" not in trace


def test_xfail_follows_pytests_switches(project):
    project.sweep("outcomes", OUTCOMES)
    suite = ["--opsweep", "sweeps/outcomes.py::xfail"]
    assert "2 xfailed, 1 xpassed" in project.pytest(*suite).stdout
    assert "1 failed, 2 xfailed" in project.pytest(*suite, "-o", "xfail_strict=true", status=1).stdout
    assert "2 failed, 1 passed" in project.pytest(*suite, "--runxfail", status=1).stdout


def test_k_and_x_choose_and_stop(project):
    project.sweep("outcomes", OUTCOMES)
    chosen = project.pytest(
        "--opsweep", "-k", "nightly and shape:2x32 and not case:good", "-x", status=1
    ).stdout
    assert "1 failed, 4 deselected" in chosen
    assert re.search(
        r"case = wrong\nshape = \[2, 32\]\nbackend = torch\nvector_id = \w+\ndata_seed = \d+", chosen
    )
    node = re.search(r"FAILED (\S+)", chosen)[1]
    assert re.fullmatch(r"sweeps/outcomes.py::nightly::case:wrong,[0-9a-f]{8}", node)
    assert "1 failed in" in project.pytest("--opsweep", node, status=1).stdout


def test_vectors_seeds_and_data_are_those_of_opsweep_run(project):
    project.sweep("deep.draws", DRAWS)
    project("run", "--seed", "5", "--sample", "7", status=1)
    stored = {each["vector_id"]: each for each in project.json("query", "detail")}
    tested = cases(project, "--opsweep-seed=5", "--opsweep-sample=7", "-n2").values()
    assert len(stored) == 7 and {case["vector_id"] for case in tested} == set(stored)
    for case in tested:
        assert int(case["data_seed"]) == stored[case["vector_id"]]["data_seed"]
        assert stored[case["vector_id"]]["message"] in case["text"]


def test_a_huge_suite_is_refused_until_it_is_thinned(project):
    project.sweep(
        "huge",
        """
        parameters = {"all": {name: range(4) for name in "abcdefghijkl"}, "small": {"a": [1]}}
        def run(**_):
            return True, ""
        """,
    )
    assert "16,777,216 vectors are too many" in project.pytest("--opsweep", status=2).stdout
    assert "1 passed" in project.pytest("--opsweep", "sweeps/huge.py::small").stdout
    assert 16 < len(cases(project, "--opsweep-pairwise", status=0)) < 60


def test_mistakes_get_a_line_that_names_them(project):
    project.sweep("broken", "parameters = {'nightly': {'a': []}}\ndef run(a): ...")
    project.sweep("missing", "import no_such_library")
    project.write("elsewhere/test_other.py", "def test_other(): ...")
    collected = project.pytest("--opsweep", status=2).stdout
    assert "axis 'a' is empty" in collected and "No module named 'no_such_library'" in collected
    assert "Traceback" not in collected
    assert "did you mean 'torch'" in project.pytest("--opsweep", "--opsweep-backend=troch", status=4).stderr
    assert "--opsweep-sweeps" in project.pytest("--opsweep", "elsewhere", status=4).stderr


def test_the_sweeps_folder_is_added_to_testpaths(project):
    project.write(
        "pyproject.toml", "[tool.pytest.ini_options]\ntestpaths = ['tests']\n[tool.opsweep]\nsweeps = 's'"
    )
    project.write("tests/test_other.py", "def test_other(): ...")
    project.write("s/one.py", "parameters = {'nightly': {'a': [1, 2]}}\ndef run(a): return True, ''")
    assert "3 passed" in project.pytest("--opsweep").stdout


def test_skipping_every_vector_is_not_a_green_run(project):
    project.sweep("outcomes", OUTCOMES)
    assert (
        "nothing was run" in project.pytest("--opsweep", "-k", "case:invalid or case:skips", status=5).stdout
    )


def test_a_device_opens_once_and_a_dead_one_is_an_error(project):
    module = """
        parameters = {"nightly": {"a": [1, 2, 3]}}

        def mesh_device_fixture():
            with open("log", "a") as log:
                print("open", __name__, file=log, flush=True)
                assert "good" in __name__, "no card"
                yield "card", "name"
                print("close", file=log)

        def run(a, device):
            return device == "card", ""
    """
    project.sweep("a_good", module)
    project.sweep("dead", module)
    output = project.pytest("--opsweep", status=1).stdout
    assert "3 passed, 3 errors" in output and "the device would not open" in output
    assert (project.root / "log").read_text().split() == [
        "open",
        "sweeps.a_good",
        "close",
        "open",
        "sweeps.dead",
    ]


def test_pdb_stops_in_run_whether_it_raised_or_returned(project):
    project.sweep("outcomes", OUTCOMES)
    for case in ("raises", "wrong"):
        output = debugged(project, "-k", f"case:{case}", commands=["p ('seen', case, secret)"])
        assert re.search(r"> \S+outcomes.py\(\d+\)run\(\)", output)
        assert f"('seen', '{case}', 42)" in output


def test_pdb_stops_in_a_wrong_kernel_with_the_reference_one_frame_up(project):
    project.sweep(
        "mine",
        """
        parameters = {"nightly": {"op": ["neg"], "shape": [[4, 8], [4, 9]], "dtype": ["bfloat16"]}}

        def kernel(a):
            out = -a
            out[:, 8:] = 0
            return out
        """,
    )
    output = debugged(project, commands=["p 'out', out.shape", "up", "p 'expected', expected[0].dtype"])
    assert re.search(r"> \S+mine.py\(\d+\)kernel\(\)", output)
    assert "('out', torch.Size([4, 9]))" in output and "('expected', torch.float64)" in output
    assert "1 failed, 1 passed" in output
