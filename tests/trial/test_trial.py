import time
from types import SimpleNamespace

import pytest
import torch

from opsweep import trial
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InfrastructureError, InputError, Unsupported
from opsweep.modules.process_state import restored_state

TORCH = get_backend("torch")


def run(params, seed=0, **functions):
    return trial.run_trial({"shape": [33, 70], **params}, seed, TORCH, "cpu", SimpleNamespace(**functions))


def test_a_reporters_seed_gives_the_reporters_tensors():
    shape, seed = (3, 2, 192, 32), 11079580
    call = trial.draw(
        trial.plan({"op": "div_bw", "shape": shape, "dtype": "bfloat16", "range": (-100, 100)}, seed)
    )
    torch.manual_seed(seed)
    for operand, name in zip(call.operands, ["grad", "input_a", "input_b"], strict=True):
        theirs = torch.zeros(shape, dtype=torch.float32).uniform_(-100, 100)
        assert operand.name == name
        assert torch.equal(operand.drawn, theirs)
        assert torch.equal(operand.stored, theirs.bfloat16())

    call = trial.draw(trial.plan({"op": "add", "shape": shape, "dtype": "int32"}, seed))
    torch.manual_seed(seed)
    for operand in call.operands:
        assert torch.equal(operand.stored, torch.randint(-100, 100, shape, dtype=torch.int32))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_functions_that_write_to_their_inputs_corrupt_nothing(dtype):
    params = {"op": "neg", "dtype": dtype}
    assert run(params, kernel=lambda x: x.neg_(), mutates=["x"]).status == "PASS"
    assert run(params, reference=lambda x: x.neg_()).status == "PASS"
    assert run({**params, "op": "identity"}, kernel=lambda x: x.zero_(), mutates=["x"]).kind == "mismatch"
    assert (
        run({"dtype": dtype}, kernel=lambda x: x.zero_(), reference=lambda x: x, mutates=["x"]).kind
        == "mismatch"
    )


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda x: None, "returned NoneType"),
        (lambda x: (x.exp(), x), "number of outputs is 2, expected 1"),
        (lambda x: x.exp().double(), "dtype is float64"),
        (lambda x: x.exp().T, "shape is [70, 33]"),
        (lambda x: x.exp().masked_fill(x > 9, torch.nan), "for x = 9."),
    ],
)
def test_a_wrong_result_says_how(kernel, words):
    outcome = run({"op": "exp"}, kernel=kernel)
    assert (outcome.status, outcome.kind) == ("FAIL_ASSERT_EXCEPTION", "mismatch")
    assert words in outcome.message


def test_each_output_is_judged():
    outcome = run({"op": "mul_bw"}, kernel=lambda grad, a, b: (grad * b, grad * b))
    assert [each.passed for each in outcome.outputs] == [True, False]
    assert outcome.message.startswith("output 1: ")


def test_a_kernel_gets_its_layout_its_own_axes_and_the_defaults_that_it_names():
    seen = {}

    def kernel(x, negative_slope=0.5, *, block):
        seen.update(strides=x.stride(), slope=negative_slope, block=block)
        return torch.nn.functional.leaky_relu(x, negative_slope)

    for layout, strides in {"contiguous": (70, 1), "strided": (140, 2), "transposed": (1, 33)}.items():
        assert run({"op": "leaky_relu", "layout": layout, "block": 64}, kernel=kernel).status == "PASS"
        assert seen == {"strides": strides, "slope": 0.01, "block": 64}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, z: x * y / 64 + z,
        lambda x, y: x * torch.sigmoid(y / 20),
        lambda x: torch.softmax(x / 32, -1),
        lambda x, y: (x / 64) @ y.T,
        lambda x: (x.argmax(-1), x > 0, x.abs().amax(0).sum()),
    ],
)
def test_an_op_outside_the_catalog_passes_when_sound_and_fails_when_off(function, dtype):
    def off(*tensors):
        result = function(*tensors)
        return (*result[:-1], result[-1] * 1.1) if isinstance(result, tuple) else result * 1.04

    for seed in range(3):
        assert run({"dtype": dtype}, seed, kernel=function, reference=function).message == ""
    assert run({"dtype": dtype}, kernel=off, reference=function).kind == "mismatch"


def test_the_reference_sees_stored_inputs_unless_told_otherwise():
    params = {"op": "exp", "dtype": "bfloat16"}
    assert run(params).status == "PASS"
    assert run({**params, "reference": "source"}).kind == "mismatch"
    assert run({**params, "reference": "source", "pcc": 0.999}).status == "PASS"


def test_the_source_of_a_block_float_is_a_bfloat16_tensor():
    params = {"op": "exp", "shape": [64], "dtype": "bfloat8_b"}
    stored, source = (
        trial.draw(trial.plan({**params, "reference": each}, 0)) for each in ("stored", "source")
    )
    assert torch.equal(source.operands[0].drawn, stored.operands[0].drawn.bfloat16().float())
    assert not torch.equal(source.operands[0].drawn, stored.operands[0].drawn)


def test_a_scalar_may_be_rounded_but_not_replaced():
    params = {"op": "add", "dtype": "bfloat16", "scalar": 0.1, "range": (-0.2, 0.2)}
    assert run(params, kernel=lambda x, scalar: x + torch.tensor(scalar).bfloat16()).status == "PASS"
    assert run(params, kernel=lambda x, scalar: (x.float() + scalar).bfloat16()).status == "PASS"
    assert run(params, kernel=lambda x, scalar: (x.float() + 0.101).bfloat16()).kind == "mismatch"


def test_integers_wrap_and_compare_exactly():
    params = {"op": "mul", "dtype": "int64", "range": (-(2**40), 2**40)}
    assert run({**params, "dtype": "int8"}).status == run(params).status == "PASS"
    assert run(params, kernel=lambda a, b: a * b ^ 1).kind == "mismatch"


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"op": "sum", "dim": 5}, "Dimension out of range"),
        ({"op": "add_bw", "input_b_shape": [3]}, "not defined for these shapes"),
        ({"op": "exp", "dtype": "int32"}, "floating-point operands"),
        ({"op": "add", "dtype": "int32", "scalar": 0.5}, "whole number"),
    ],
)
def test_what_no_backend_could_run_is_invalid(params, words):
    outcome = run(params)
    assert (outcome.status, outcome.kind) == ("NOT_RUN", "invalid")
    assert words in outcome.message


@pytest.mark.parametrize(
    "changes",
    [
        {"dtype": "bfloat8_b"},
        {"layout": "tile"},
        {"memory_config": "l1"},
        {"bfp8_pack_precise": True},
        {"dtype": "uint16"},
        {"op": "matmul", "input_b_dtype": "bfloat16"},
    ],
)
def test_what_torch_lacks_is_unsupported(changes):
    with pytest.raises(Unsupported):
        run({"op": "add", **changes})


def test_the_modules_own_errors_come_through():
    def broken(x):
        raise RuntimeError("not implemented for 'Half'")

    for name in ("kernel", "reference"):
        with pytest.raises(RuntimeError, match="Half"):
            run({"op": "exp"}, **{name: broken})
    with pytest.raises(InputError, match="`reference` must return a tensor"):
        run({"op": "exp"}, reference=lambda x: None)


def test_e2e_time_is_the_ops_own():
    start = time.perf_counter()
    outcome = run(
        {"op": "abs"},
        kernel=lambda x: time.sleep(0.02) or x.abs(),
        reference=lambda x: time.sleep(0.1) or x.abs(),
    )
    assert 20 <= outcome.e2e_ms <= 1000 * (time.perf_counter() - start) - 100


def test_devices():
    def backend(device):
        return get_backend("torch", BackendOptions(device))

    assert (backend(None).devices(), backend("CPU").resource) == (None, "CPU")
    assert (backend("cuda:0,2").devices(), backend("cuda:1").resource) == (["cuda:0", "cuda:2"], "GPU")
    with pytest.raises(InputError, match="did you mean 'cuda'"):
        backend("cdua").devices()
    with pytest.raises(InfrastructureError, match="can't open cuda:99"), backend("cuda:99").open():
        pass


def test_cuda_takes_no_shortcuts_in_a_run_or_in_its_repro():
    def shortcuts():
        matmul = torch.backends.cuda.matmul
        reductions = (
            matmul.allow_fp16_reduced_precision_reduction,
            matmul.allow_bf16_reduced_precision_reduction,
        )
        return {*reductions, torch.backends.cudnn.allow_tf32}

    backend = get_backend("torch", BackendOptions("cuda"))
    repro = backend.script(trial.plan({"op": "relu", "shape": [2]}, 0)).definitions
    for turn_off in (backend.prepare, lambda: exec(repro)):
        assert shortcuts() == {True}
        with restored_state():
            turn_off()
            assert shortcuts() == {False}
