"""The catalog's references, against Python's own arithmetic, and its budgets, against planted faults."""

import itertools
import math
import platform
import re
import runpy

import pytest
import torch

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.errors import Unsupported
from opsweep.modules import find_folder, load_sweep
from opsweep.ops import CATALOG
from opsweep.runner.pinned import read_pinned
from opsweep.values import loads
from support import ROOT

FROM_MATH = (
    "exp expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "erf erfc lgamma floor ceil trunc hypot atan2 fmod"
)
PLAIN = {name: getattr(math, name) for name in FROM_MATH.split()} | {
    "cbrt": lambda a: math.copysign(abs(a) ** (1 / 3), a),
    "rdiv": lambda a: 50 / a,
    "rpow": lambda a: 2.5**a,
    "rsub": lambda a, b: b - a,
    "polyval": lambda a: (1.5 * a - 2) * a + 0.5,
    "relu_max": lambda a: min(max(a, 0), 6),
    "gelu": lambda a: a * math.erfc(-a / 2**0.5) / 2,
    "ldexp": lambda a, b: a * 2**b,
    "remainder": lambda a, b: a % b,
    "div_no_nan": lambda a, b: a / b if b else 0,
    "prelu": lambda a, b: a if a >= 0 else a * b,
    "logical_xor": lambda a, b: bool(a) != bool(b),
    "where": lambda a, b, c: b if a else c,
    "lerp": lambda a, b, c: a + c * (b - a),
    "addcdiv": lambda a, b, c: a + 1.5 * b / c,
    "hypot_bw": lambda g, a, b: (g * a / math.hypot(a, b), g * b / math.hypot(a, b)),
    "div_bw": lambda g, a, b: (g / b, -g * a / b**2),
    "rdiv_bw": lambda g, a: -g * 50 / a**2,
    "where_bw": lambda g, a, b, c: (g * bool(a), g * (not a)),
}


def vectors(module):
    for suite, axes in load_sweep(find_folder(), module).module.parameters.items():
        for values in itertools.product(*axes.values()):
            params = dict(zip(axes, values, strict=True))
            if pair := params.pop("op,dtype", None):
                params["op"], params["dtype"] = pair
            yield suite, params


def status(params, seed, backend):
    try:
        outcome = trial.run_trial(params, seed, backend, None)
    except Unsupported:
        return "NOT_RUN"
    return outcome.status if outcome.kind != "mismatch" else f"{params}: {outcome.message}"


@pytest.mark.parametrize("name", PLAIN)
def test_reference_is_the_textbook_function(name):
    call = trial.draw(trial.plan({"op": name, "shape": [40]}, 0))
    plain = [
        PLAIN[name](*values) for values in zip(*(each.stored.tolist() for each in call.operands), strict=True)
    ]
    expected = torch.stack(trial.reference(call), -1).double()
    torch.testing.assert_close(
        expected, torch.tensor(plain, dtype=torch.float64).view(40, -1), rtol=1e-9, atol=1e-14
    )


@pytest.mark.parametrize("name", ["torch", "tensix"])
def test_bundled_suites_pass_with_every_op(name):
    backend, passed, wrong = get_backend(name), set(), []
    for seed, (_, params) in enumerate(vectors(f"catalog.{name}")):
        if params["shape"] == [2, 64, 96] and "input_b_shape" not in params:
            continue
        if (found := status(params, seed, backend)) == "PASS":
            passed.add(params["op"])
        elif found != "NOT_RUN":
            wrong.append(found)
    assert not wrong
    assert passed == set(CATALOG)
    assert len(passed) >= 150


def test_wide_ranges_and_special_values_pass_but_for_the_known_faults():
    backend = get_backend("torch")
    sound = [params for suite, params in vectors("catalog.extremes") if not suite.startswith("xfail")]
    assert {status(params, 0, backend) for params in sound} == {"PASS"}


@pytest.mark.parametrize("capability", [None, "default"])
def test_the_bundled_xfail_suites_hold_only_what_fails(project, capability):
    if not torch.__version__.startswith("2.13") or platform.machine() != "x86_64":
        pytest.skip("the faults are those of torch 2.13's x86 kernels")
    if capability:
        project.env["ATEN_CPU_CAPABILITY"] = capability
    suites = ",".join(f"xfail_{name}" for name in ("wide", "huge", "special"))
    summary = project.json(
        "run", "--module-name", "catalog.extremes", "--suite-name", suites, "--repeat", "2"
    )
    assert len(summary) == 3
    assert [each["xfailed"] for each in summary] == [each["total"] for each in summary]


def test_pinned_faults_are_still_there():
    if not torch.__version__.startswith("2.13") or torch.backends.cpu.get_cpu_capability() not in (
        "AVX2",
        "AVX512",
    ):
        pytest.skip("the faults were pinned on torch 2.13's vectorised x86 kernels")
    backend, pins = get_backend("torch"), list(read_pinned(ROOT / "vectors/torch.jsonl"))
    found = {pin.vector.params: status(loads(pin.vector.params), pin.data_seed, backend) for pin in pins}
    assert found
    assert not [params for params, each in found.items() if each in ("PASS", "NOT_RUN")]


def test_planted_faults_are_caught_in_every_op_with_no_false_alarm():
    mutation = runpy.run_path(str(ROOT / "benchmarks/mutation.py"))
    done = list(mutation["trials"](["float32", "bfloat16", "int32"], [[2, 40, 50]], 1))
    faulty = [each for each in done if each.fault]
    assert not [each for each in done if each.caught and not each.fault]
    assert not [each for each in faulty if each.ulps > mutation["PLAIN_ULPS"] and not each.caught]
    assert {each.op for each in faulty if each.caught} == set(CATALOG)
    assert sum(each.caught for each in faulty) > 0.99 * len(faulty)
    assert sum(each.caught_by_pcc for each in faulty) < 0.6 * len(faulty)


def test_the_manual_names_every_op():
    table = (ROOT / "docs/ops.md").read_text().partition("## Ops")[2].partition("A backward op")[0]
    assert set(re.findall(r"`(\w+)`", table)) == set(CATALOG)
