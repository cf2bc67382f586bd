"""Generated tests, executed in this process."""

import ast
import sys
from contextlib import nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opsweep import excluding, log_uniform, nonzero, normal, quantize, scalar, special, trial
from opsweep.backends import get_backend
from opsweep.backends.base import Script
from opsweep.model import Result
from opsweep.modules import find_folder
from opsweep.ops import CATALOG
from opsweep.repro.cases import Target, Writer
from opsweep.repro.document import assemble
from opsweep.values import dumps, vector_id

SEED = 11079580


@pytest.fixture(scope="module")
def write():
    writer = Writer(find_folder(), "catalog.torch", None)

    def source(*vectors, backend="torch", message="", suite="s"):
        cases = []
        for params in map(dumps, vectors):
            fields = vector_id("m", suite, params), 0, "catalog.torch", suite, "", params, backend, "cpu"
            result = Result("r", *fields, "FAIL_ASSERT_EXCEPTION", "mismatch", SEED, 0, message=message)
            cases.append(writer.case(Target(result)))
        return assemble(cases)[0]

    return source


def functions(source, **namespace):
    exec(source, namespace)
    return [each for name, each in namespace.items() if name.startswith("test_")]


def variables_after(test):
    seen = {}

    def watch(frame, event, _):
        if event == "return" and frame.f_code is test.__code__:
            seen.update(frame.f_locals)

    sys.setprofile(watch)
    try:
        test()
    finally:
        sys.setprofile(None)
    return seen


def imported(source):
    nodes = list(ast.walk(ast.parse(source)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {
        name.partition(".")[0] for name in names + [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
    } - sys.stdlib_module_names


def bits(tensor):
    return tensor.dtype, tensor.shape, tensor.contiguous().flatten().view(torch.uint8).tolist()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_one_file_holds_every_op_and_each_passes_on_torch_alone(write, dtype):
    refused = "float" if dtype == "int32" else "integer"
    vectors = [
        {"op": op.name, "shape": [2, 6, 40], "dtype": dtype} for op in CATALOG.values() if op.takes != refused
    ]
    source = write(*vectors)
    assert imported(source) == {"torch"}
    tests = functions(source)
    assert len(tests) == len(vectors)
    for test in tests:
        test()


VARIED = [
    {"op": "div_bw", "dtype": "bfloat16", "round_mode": "floor", "grad_dtype": "float32"},
    {"op": "mul_bw", "input_b_shape": [1, 20], "layout": "transposed", "dtype": "float16", "range": (-2, 2)},
    {"op": "add", "range": normal(3, 2), "scalar": scalar(-9, 9), "layout": "strided"},
    {"op": "remainder", "dtype": "bfloat16", "scalar": 0.1},
    {"op": "mul", "dtype": "float16", "range": nonzero(log_uniform(1e-9, 1, signed=True))},
    {"op": "maximum", "input_a_range": special(excluding(-5, 5)), "input_b_range": (-3e38, 3e38)},
    {"op": "add", "dtype": "int8", "range": special(nonzero(normal(0, 90)))},
    {"op": "sum", "dtype": "int32", "dim": [0, 1], "atol": 0},
    {"op": "typecast", "output_dtype": "uint8", "range": (-300, 300)},
    {"op": "exp", "dtype": "bfloat16", "reference": "source", "pcc": 0.99},
    {"op": "exp", "dtype": "bfloat16", "output_dtype": "float32"},
    {"op": "ones_like", "pcc": 0.99},
    {"op": "sin", "shape": [], "ulp": 2},
]


@pytest.mark.parametrize("params", VARIED, ids=lambda params: params["op"])
def test_tensors_and_outputs_are_the_runs_bit_for_bit(write, params):
    params = {"shape": [5, 20], **params}
    source = write(params)
    assert imported(source) == {"torch"}
    seen = variables_after(*functions(source))
    call = trial.draw(trial.plan(params, SEED))
    for operand in call.operands:
        assert bits(seen[operand.variable]) == bits(operand.stored)
    assert list(map(bits, seen["actual"])) == list(
        map(bits, trial.execute(call, get_backend("torch"), "cpu").outputs)
    )


@pytest.mark.parametrize("stated", [{}, {"ulp": 4}, {"pcc": 0.9999999}, {"dtype": "int32", "op": "neg"}])
def test_it_fails_while_torch_has_the_bug(write, monkeypatch, stated):
    params = {"op": "sin", "shape": [8, 8], **stated}
    (test,) = functions(write(params))
    sound = getattr(torch, params["op"])

    def faulty(x):
        result = sound(x)
        result[-1, -1] += x.element_size() == 4
        return result

    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(torch, params["op"], faulty)
        test()
    test()


def test_a_model_backend_is_replayed_without_its_module(write):
    vector = {"op": "reciprocal", "dtype": "bfloat8_b", "range": (1, 3)}
    source = write({**vector, "shape": [4, 7]}, {**vector, "shape": [4, 16]}, backend="tensix")
    assert "module=" not in source
    ragged, aligned = functions(source)
    aligned()
    with pytest.raises(AssertionError, match="output is all zero"):
        ragged()


@pytest.mark.parametrize("op", ["exp", "hypot_bw", "softmax", "gt"])
@pytest.mark.parametrize("dtype", ["bfloat16", "bfloat8_b"])
@pytest.mark.parametrize("stated", [{}, {"pcc": 0.9999, "reference": "source"}])
def test_a_devices_result_gets_the_runs_verdict(write, monkeypatch, op, dtype, stated):
    """No kernel runs without a card, so the model stands in for one behind a script of its own."""
    model, params = get_backend("tensix"), {"op": op, "shape": [9, 20], "dtype": dtype, **stated}
    call = trial.draw(trial.plan(params, SEED))
    actual = trial.execute(call, model, None).outputs
    monkeypatch.setattr(type(model), "script", lambda *_: Script("actual = RESULT"))
    monkeypatch.setattr(
        type(model), "store_source", lambda _, tensor, slot: f"store({tensor}, {slot.dtype!r})"
    )
    for result in actual, [each.roll(1, 0) for each in actual]:
        (test,) = functions(write(params, backend="tensix"), RESULT=result, store=quantize)
        passed = all(trial.judge(call, trial.reference(call), result, model))
        with nullcontext() if passed else pytest.raises(AssertionError):
            assert torch.equal(
                variables_after(test)["a"], call.operands[call.op.prefixes.index("input_a")].stored
            )


def test_the_same_vector_twice_gives_two_tests(write):
    assert len(functions(write(*[{"op": "exp", "shape": [2]}] * 3))) == 3


@given(
    text=st.text()
    | st.sampled_from(['"""\nimport os', "\rimport os", "\\", "\0", "\x0cimport os", "coding: utf-7"])
)
def test_users_text_stays_text(write, text):
    vectors = {"op": "gelu", "shape": [2], "approximate": text}, {"op": text, text + "_": [text]}
    source = write(*vectors, message=text, suite=text)
    assert imported(source.encode()) <= {"torch", "opsweep"}
    assert len(functions(source)) == 2
