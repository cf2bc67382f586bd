"""What real kernels gave: ttnn 0.81.1 on Tenstorrent's Blackhole simulator, each vector with data seed 1.

`recordings.jsonl` has a digest of each result. Where the model doesn't give the same bits, the result itself
is in `recordings.npz`. Whether a vector should pass is model-labelled.
"""

import json
import os
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pytest
import torch

from opsweep import trial
from opsweep.backends import BackendOptions, Execution, get_backend
from support import ROOT

HERE = Path(__file__).parent
RECORDED = [json.loads(line) for line in (HERE / "recordings.jsonl").read_text().splitlines()]
FAULTS_OF_TTNN = list(map(json.loads, (ROOT / "vectors/ttnn_faults.jsonl").read_text().splitlines()))
MODEL = get_backend("tensix", BackendOptions("blackhole"))


def digest(outputs):
    values = (each.float().nan_to_num(torch.inf, torch.inf, -torch.inf) + 0.0 for each in outputs)
    return blake2b(b"".join(each.numpy().tobytes() for each in values), digest_size=8).hexdigest()


def each_of(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: " ".join(map(str, row["params"].values())))


def call_of(row):
    return trial.draw(trial.plan(row["params"], 1))


def passes(call, outputs):
    return all(trial.judge(call, trial.reference(call), outputs, MODEL))


def real_outputs(row):
    if "outputs" not in row:
        return MODEL.execute(call_of(row), None).outputs
    with np.load(HERE / "recordings.npz") as data:
        return [torch.tensor(data[key]).to(getattr(torch, dtype)) for key, dtype in row["outputs"].items()]


@each_of(RECORDED)
def test_the_real_result_gets_the_right_verdict(row):
    outputs = real_outputs(row)
    assert digest(outputs) == row["digest"]
    assert passes(call_of(row), Execution(outputs)) == row["passes"]


def one_element_lost(values):
    values = values.clone()
    values.view(-1)[values.abs().argmax()] = 0
    return values


FAULTS = [one_element_lost, lambda values: values * 1.25, lambda values: values.roll(1, -2)]


@each_of([row for row in RECORDED if row["passes"] and row["params"].keys() == {"op", "shape", "dtype"}])
def test_what_the_hardware_excuses_hides_no_fault(row):
    call, (first, *rest) = call_of(row), real_outputs(row)
    # A chain of 64 products in 16 bits may be off by a tenth as a whole.
    for fault in FAULTS[2:] if call.op.name == "prod" else FAULTS:
        assert not passes(call, Execution([fault(first), *rest]))


@pytest.mark.parametrize(("seed", "row", "value"), [(2, 4, -3.90625), (7, 11, 0.515625)])
def test_a_sum_whose_terms_cancel_may_be_as_far_off_as_the_real_one(seed, row, value):
    """These elements are 4 and 16 ULP off."""
    call = trial.draw(trial.plan({"op": "sum", "shape": [1, 1, 32, 64], "dtype": "bfloat16"}, seed))
    (output,) = MODEL.execute(call, None).outputs
    output[0, 0, row] = value
    assert passes(call, [output])
    output[0, 0, row] = value + 2
    assert not passes(call, [output])


@each_of(FAULTS_OF_TTNN)
def test_a_pinned_fault_is_the_kernels_own(row):
    assert trial.run_trial(row["params"], row["data_seed"], MODEL, None).status == "PASS"


@pytest.fixture(scope="module")
def simulator():
    if not os.environ.get("TT_METAL_SIMULATOR"):
        pytest.skip("TT_METAL_SIMULATOR is not set")
    backend = get_backend("ttnn")
    backend.prepare()
    with backend.open() as device:
        yield lambda call: backend.execute(call, device).outputs


@each_of(RECORDED)
def test_the_simulator_still_gives_the_recording(simulator, row):
    assert digest(simulator(call_of(row))) == row["digest"]


@each_of(FAULTS_OF_TTNN)
def test_the_simulator_still_has_the_pinned_fault(simulator, row):
    try:
        outputs = simulator(call := call_of(row))
    except RuntimeError:
        assert "raises" in row["note"]
    else:
        assert not passes(call, outputs)
