"""Public tt-metal bug reports, which must come out of the model's general rules with their figures."""

import json
import re

import pytest

from opsweep import trial
from opsweep.backends import get_backend
from support import ROOT

TENSIX = get_backend("tensix")
MODULES = "eltwise,data_movement,reduction"


def run(**params):
    return trial.run_trial(params, 0, TENSIX, None)


@pytest.mark.parametrize(
    ("limit", "pcc", "within", "status"),
    [
        (10, 0.9989, 0.0002, "PASS"),
        (88, 0.964, 0.003, "FAIL_ASSERT_EXCEPTION"),
        (100, 0.93, 0.005, "FAIL_ASSERT_EXCEPTION"),
    ],
)
def test_exp_loses_accuracy_with_its_range(limit, pcc, within, status):
    vector = {"op": "exp", "shape": [512, 512], "dtype": "bfloat8_b", "range": (-limit, limit), "pcc": 0.99}
    outcome = run(**vector, reference="source")
    assert (outcome.status, outcome.outputs[0].pcc) == (status, pytest.approx(pcc, abs=within))
    call = trial.draw(trial.plan(vector | {"reference": "source"}, 0))
    (stored,) = trial.judge(call, trial.reference(call, False), TENSIX.execute(call, None).outputs, TENSIX)
    assert stored.pcc > 0.9998


@pytest.mark.parametrize(("width", "share"), [(7, 1), (20, 0.2), (16, 0), (32, 0)])
def test_padding_zeroes_the_last_block_of_a_reciprocal(width, share):
    call = trial.draw(
        trial.plan({"op": "reciprocal", "shape": [32, width], "dtype": "bfloat8_b", "range": (1, 3)}, 0)
    )
    assert (TENSIX.execute(call, None).outputs[0] == 0).double().mean() == pytest.approx(share)


@pytest.mark.parametrize("op", ["rdiv_bw", "hypot_bw", "div_bw"])
def test_backward_ops_return_all_zeros_with_no_zero_input(op):
    outcome = run(op=op, shape=[32, 7], dtype="bfloat8_b", range=(1, 3), pcc=0.999)
    assert all(each.message.startswith("output is all zero") for each in outcome.outputs)
    assert len(outcome.outputs) == (1 if op == "rdiv_bw" else 2)


def test_cos_near_zero_has_a_low_pcc_and_passes():
    (output,) = run(op="cos", shape=[256, 256], dtype="bfloat16", range=(-0.07, 0.09)).outputs
    assert (output.passed, output.limited) == (True, True)
    assert output.pcc < 0.9


def test_the_bundled_suites_and_their_pinned_vectors(project):
    project("run", "--module-name", MODULES)
    results = project.json("query", "detail")
    assert {(each["suite"].startswith("xfail"), each["status"]) for each in results} == {
        (True, "XFAIL"),
        (False, "PASS"),
    }

    def messages(module, suite):
        return [
            each["message"] for each in results if each["module"].endswith(module) and each["suite"] == suite
        ]

    differing = sorted(
        float(re.search(r"\(([\d.]+)%\)", each)[1]) for each in messages("typecast_as_host", "xfail")
    )
    assert differing == [pytest.approx(10, abs=1), pytest.approx(22, abs=1)]
    assert any(
        "NaN became infinite, a known limit of bfloat8_b" in each
        for each in messages("typecast", "non_finite")
    )
    assert all("Out of Memory" in each for each in messages("sum_sharded", "xfail"))

    pinned = ROOT / "vectors/format_faults.jsonl"
    project("run", "--vectors", pinned)
    replayed = project.json("query", "detail", "--run-id", "last")
    assert len(replayed) == len([json.loads(line) for line in pinned.read_text().splitlines()])
    recorded = {each["vector_id"]: (each["status"], each["pcc"]) for each in results}
    assert all(recorded[each["vector_id"]] == (each["status"], each["pcc"]) for each in replayed)
