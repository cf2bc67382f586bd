"""What can't fit in memory is refused before it is allocated."""

import pytest

from opsweep.errors import Unsupported
from opsweep.trial import footprint, planner

MILLION = 10**6


@pytest.fixture
def _sixteen_gigabytes(monkeypatch):
    monkeypatch.setattr(footprint, "machine_memory", lambda: 16 * 10**9)


@pytest.mark.usefixtures("_sixteen_gigabytes")
@pytest.mark.parametrize(
    "vector",
    [
        {"op": "exp", "shape": [10**5, 10**5]},
        {"op": "exp", "shape": [10**9]},
        {"op": "sum_bw", "shape": [10**5, 10**5]},
        {"op": "add", "input_a_shape": [MILLION, 1], "input_b_shape": [1, MILLION]},
        {"op": "mul_bw", "input_a_shape": [MILLION, 1], "input_b_shape": [MILLION]},
        {"op": "matmul", "input_a_shape": [MILLION, 2], "input_b_shape": [2, MILLION]},
        {"op": "matmul", "input_a_shape": [MILLION, 0], "input_b_shape": [0, MILLION]},
        {"op": "outer", "input_a_shape": [1000, 1000], "input_b_shape": [1000, 1000]},
        {"op": "repeat", "shape": [32, 32], "repeats": (MILLION, 1000)},
        {"op": "pad", "shape": [32, 32], "padding": (0, MILLION, 0, MILLION)},
    ],
    ids=str,
)
def test_operands_and_results_both_count(vector):
    with pytest.raises(Unsupported, match=r"needs at least [\d,]+ GB .* this machine has 16.0 GB"):
        planner.plan(vector, 0)


@pytest.mark.usefixtures("_sixteen_gigabytes")
@pytest.mark.parametrize(
    "vector",
    [
        {"op": "sum", "shape": [10**9]},
        {"op": "matmul", "input_a_shape": [2, MILLION], "input_b_shape": [MILLION, 2]},
        {"op": "slice", "shape": [32, 32], "end": 2**62},
    ],
    ids=str,
)
def test_what_fits_is_planned(vector):
    assert planner.plan(vector, 0).op.name == vector["op"]


def test_the_vector_is_not_run_and_says_why(project):
    project.sweep("m", "parameters = {'s': {'op': ['exp'], 'shape': [[2], [3], [10**7, 10**7]]}}")
    project("run", "--workers", 1, status=None)
    (refused,) = project.json("query", "detail", "--status", "NOT_RUN")
    assert refused["kind"] == "unsupported" and "needs at least 1,200,000 GB" in refused["message"]
