"""The real compiler, which needs a C++ compiler."""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.errors import Unsupported
from opsweep.ops.call import as_outputs
from support import require

pytestmark = pytest.mark.xdist_group("torch-compile")


@pytest.fixture
def backend():
    require(shutil.which("g++"), "g++")
    from torch._inductor import config

    with config.patch(compile_threads=1):
        yield get_backend("torch-compile")


def graphs():
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


def test_compiling_happens_once_and_outside_the_timeout(backend):
    pauses = []

    @contextmanager
    def untimed(_seconds):
        before = graphs()
        yield
        pauses.append(graphs() - before)

    backend.untimed, before = untimed, graphs()
    params = {"op": "mul_bw", "shape": [8, 16], "dtype": "bfloat16"}
    assert [trial.run_trial(params, seed, backend, "cpu").status for seed in (0, 1)] == ["PASS", "PASS"]
    assert pauses == [1] == [graphs() - before]

    call = trial.draw(trial.plan(params, 0))
    script = backend.script(call)
    namespace = {
        "torch": torch,
        "as_outputs": as_outputs,
        **{each.variable: each.stored for each in call.operands},
    }
    exec(f"{script.definitions}\n{script.body}", namespace)
    assert graphs() - before == 2
    assert all(trial.judge(call, trial.reference(call), namespace["actual"], backend))


def test_a_graph_break_fails_and_never_runs_eagerly(backend):
    def kernel(x):
        torch._dynamo.graph_break()
        return x.exp()

    with pytest.raises(torch._dynamo.exc.Unsupported):
        trial.run_trial({"op": "exp", "shape": [8]}, 0, backend, "cpu", SimpleNamespace(kernel=kernel))


def test_a_disabled_compiler_gives_no_pass(backend, monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    with pytest.raises(Unsupported, match="only eagerly"):
        trial.run_trial({"op": "exp", "shape": [8]}, 0, backend, "cpu")
