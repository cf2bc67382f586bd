"""torch's ops on torch's own samples, and the faults that those showed."""

from importlib.util import find_spec

import pytest
import torch

from support import ROOT, require

SAMPLE = """
    addcdiv addmm addr atan2 baddbmm cumprod cumsum digamma dot erfinv fft.rfft floor_divide index_add
    lerp linalg.cholesky linalg.det linalg.eigh linalg.inv log_softmax logcumsumexp logit logsumexp matmul
    nn.functional.avg_pool2d nn.functional.batch_norm nn.functional.conv1d nn.functional.cosine_similarity
    nn.functional.embedding nn.functional.gelu nn.functional.layer_norm nn.functional.rms_norm
    nn.functional.softplus prod softmax kthvalue sort std sum topk var_mean
"""


def test_a_sample_of_ops_passes_and_a_faulty_one_does_not(project):
    require(find_spec("expecttest"), "expecttest")
    script = project.python(ROOT / "benchmarks/opinfo.py", *SAMPLE.split(), "nn.functional.nll_loss")
    *failures, ops, _, _ = project.finish(script).stdout.splitlines()
    assert [each.partition(":")[0] for each in failures] == ["nn.functional.nll_loss"]
    assert int(ops.partition("of which ")[2].split()[0]) > len(SAMPLE.split())


def test_the_pinned_faults_are_still_there_and_the_same_calls_pass_in_another_dtype(project):
    if not torch.__version__.startswith("2.13"):
        pytest.skip("the faults were pinned on torch 2.13")

    def results(*selection):
        project("run", *selection)
        found = project.json("query", "detail", "--run-id", "last")
        return {each["params"]["call"]: (each["status"], each["kind"]) for each in found}

    sound = results("--module-name", "catalog.faults", "--suite-name", "sound")
    assert set(sound.values()) == {("PASS", None)}
    pinned = results("--vectors", ROOT / "vectors/torch_faults.jsonl")
    assert pinned == dict.fromkeys(sound, ("XFAIL", "mismatch"))
