"""The later calls of a vector, which show what a kernel keeps."""

import itertools
from types import SimpleNamespace

import pytest
import torch

from opsweep import trial
from opsweep.backends import Backend, get_backend

PARAMS = {"op": "add", "shape": [5, 33]}


def run(kernel, backend="torch", params=PARAMS, **parts):
    return trial.run_trial(params, 7, get_backend(backend), None, SimpleNamespace(kernel=kernel, **parts))


def test_the_vectors_data_comes_first_then_again_then_new_data_each_in_new_buffers():
    seen = []
    assert run(lambda a, b: seen.append((a.data_ptr(), a.clone())) or a + b).status == "PASS"
    (first, again, new), own = (
        [each[1] for each in seen],
        trial.draw(trial.plan(PARAMS, 7)).operands[0].stored,
    )
    assert torch.equal(first, own) and torch.equal(again, own)
    assert new.shape == own.shape and not (new == own).any()
    assert len({each[0] for each in seen}) == 3


@pytest.mark.parametrize("backend", ["torch", "tensix"])
def test_a_workspace_that_is_cleared_once(backend):
    total = torch.zeros(5, 33)
    outcome = run(lambda a, b: total.add_(a + b).clone(), backend)
    assert (outcome.kind, outcome.failure.call) == ("mismatch", 2)
    assert outcome.message.endswith("(on a second call, with the same data)")


@pytest.mark.parametrize("keep", [lambda b: b, torch.clone], ids=["address", "values"])
def test_an_operand_that_is_kept_from_the_first_call(keep):
    kept = {}
    assert run(lambda a, b: a + kept.setdefault("b", keep(b))).failure.call == 3
    kept.clear()
    made = {"inputs": lambda: {"a": torch.randn(9), "b": torch.randn(9)}, "params": {"op": "add"}}
    assert run(lambda a, b: a + kept.setdefault("b", keep(b)), **made).failure.call == 3


def test_an_earlier_result_belongs_to_the_caller():
    buffers = itertools.cycle([torch.empty(5, 33), torch.empty(5, 33)])
    outcome = run(lambda a, b: torch.add(a, b, out=next(buffers)))
    assert (outcome.kind, outcome.failure.symptom, outcome.failure.call) == ("memory", "reused_result", 3)

    results = []

    def scratch_is_the_first_result(a, b):
        if results:
            results[0][0] = 0
        results.append(a + b)
        return results[-1]

    assert run(scratch_is_the_first_result).message.startswith("overwrote 33 elements of its earlier result")

    pool = iter(torch.empty(3, 5, 33))
    assert run(lambda a, b: torch.add(a, b, out=next(pool))).status == "PASS"
    static = torch.empty(5, 33)
    assert run(lambda a, b: torch.add(a, b, out=static), SKIP_CHECKS=["state"]).status == "PASS"


def test_a_result_that_varies_is_marked_and_each_must_be_right():
    orders = (
        torch.randperm(4096, generator=torch.Generator().manual_seed(seed)) for seed in itertools.count()
    )
    summing = {"op": "sum", "shape": [8, 4096]}
    outcome = run(lambda x: x[:, next(orders)].sum(-1, True), params=summing)
    assert (outcome.status, outcome.extra) == ("PASS", {"varies": True})
    assert run(lambda x: x.sum(-1, True), params=summing).extra is None
    lost = iter([0, 1])
    assert run(lambda x: x[:, next(lost) :].sum(-1, True), params=summing).failure.call == 2


def test_what_inputs_made_is_fresh_in_each_call():
    def kernel(x, cache):
        cache.keys.append(x)
        return torch.cat(cache.keys)

    parts = {
        "inputs": lambda: {"x": torch.randn(4), "cache": SimpleNamespace(keys=[])},
        "reference": lambda x: x.clone(),
    }
    assert run(kernel, params={}, **parts).status == "PASS"


@pytest.mark.parametrize(
    ("stated", "status"), [({}, "FAIL_ASSERT_EXCEPTION"), ({"holds_state": False}, "PASS")]
)
def test_a_backends_own_ops_are_called_again_unless_it_holds_no_state(stated, status):
    programs = {}

    def execute(self, call, device):
        a, b = (each.stored for each in call.operands)
        return [a + programs.setdefault(a.shape, b)]

    backend = type("Cached", (Backend,), {"name": "cached", "execute": execute, **stated})()
    assert trial.run_trial(PARAMS, 0, backend, None).status == status


def test_each_result_names_the_one_before_it_in_its_worker(project):
    project.sweep(
        "m",
        """
        import os
        parameters = {"s": {"op": ["neg"], "shape": [[1], [2], [3], [4]]}}
        calls = []

        def kernel(x):
            calls.append(len(x))
            if calls.count(3) == 2:
                os.abort()
            return -x
        """,
    )
    project("run", "--workers", "1", status=1)
    one, two, three, four = sorted(project.json("query", "detail"), key=lambda each: each["params"]["shape"])
    assert [each["extra"].get("after") for each in (one, two, three, four)] == [
        None,
        [one["vector_id"], 0],
        [two["vector_id"], 0],
        None,
    ]
    assert (three["kind"], three["failure_call"]) == ("crash", 2)
    project("repro", "-o", "test_bug.py")
    assert "(on a second call" in project.pytest("test_bug.py", status=1).stdout
