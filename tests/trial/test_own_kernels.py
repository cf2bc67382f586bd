"""What a module can say of its kernel: its inputs, its outputs, what it writes, and ties."""

from types import SimpleNamespace

import pytest
import torch

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.errors import InputError
from opsweep.modules import seed_everything


def run(params=None, backend="torch", **parts):
    params, module = params or {}, SimpleNamespace(**parts)
    trial.check_axes({name: [value] for name, value in params.items()}, module)
    seed_everything(0)
    return trial.run_trial(params, 0, get_backend(backend), None, module)


def product(M, K, dtype):
    return {"a": torch.randn(M, K).to(dtype), "b": torch.randn(K, 8).to(dtype)}


SIZES = {"M": 5, "K": 70, "dtype": torch.bfloat16}
SHAPE = {"shape": [6, 40], "dtype": "bfloat16"}


def test_the_kernel_gets_the_tensors_as_made_and_the_reference_widened():
    seen = {}

    def inputs(N):
        packed = torch.randn(N, 9).half()
        index, keep = torch.arange(N, dtype=torch.int32), torch.rand(N, 3) > 0.5
        return {"x": packed[:, 1:4], "y": packed[:, 5:8], "index": index, "keep": keep, "gain": 3}

    def kernel(keep, index, y, x, gain, N):
        seen["kernel"] = x.stride(), x.storage_offset(), y.data_ptr() - x.data_ptr(), gain, N
        return (x * gain).where(keep, y)[index]

    def reference(x, y, index, keep, gain):
        seen["reference"] = x.dtype, index.dtype, keep.dtype
        return (x * gain).where(keep, y)[index]

    assert run({"N": 7}, inputs=inputs, kernel=kernel, reference=reference).status == "PASS"
    assert seen == {"kernel": ((9, 1), 1, 8, 3, 7), "reference": (torch.float64, torch.int32, torch.bool)}


@pytest.mark.parametrize("backend", ["torch", "tensix"])
def test_inputs_serve_a_catalog_op(backend):
    assert run({**SIZES, "op": "matmul"}, backend, inputs=product).status == "PASS"
    assert (
        run({**SIZES, "op": "matmul"}, backend, inputs=product, kernel=lambda a, b: 2 * a @ b).kind
        == "mismatch"
    )


def test_a_dtype_that_inputs_does_not_take_is_applied_to_its_floats():
    def kernel(x, index):
        assert (x.dtype, index.dtype) == (torch.float16, torch.int64)
        return x[index]

    parts = {
        "inputs": lambda: {"x": torch.randn(9), "index": torch.arange(4)},
        "reference": lambda x, index: x[index],
    }
    assert run({"dtype": "float16"}, kernel=kernel, **parts).status == "PASS"


@pytest.mark.parametrize(
    ("params", "parts", "words"),
    [
        ({"M": 5, "dtype": torch.half}, {}, "`inputs` needs 'K'"),
        ({**SIZES, "range": (0, 1)}, {}, "doesn't take 'range'"),
        ({**SIZES, "KK": 3}, {}, "did you mean 'K'"),
        (SIZES, {"inputs": lambda M, K, dtype: [torch.ones(1)]}, "must return the tensors by name"),
        (SIZES, {"kernel": lambda b, c: b}, "`kernel` needs 'c'"),
        (SIZES, {"mutates": ["c"]}, "unknown tensor 'c' in `mutates`"),
        (SIZES, {"mutates": "a"}, "must be a list of names"),
        (
            {**SIZES, "op": "exp"},
            {"kernel": None, "reference": None},
            "exp takes 1 tensors, but `inputs` returns 2",
        ),
        ({**SIZES, "atol": (1, 2)}, {}, "atol has 2 entries, but the reference gives 1"),
    ],
)
def test_mistakes_are_named(params, parts, words):
    with pytest.raises(InputError, match=words):
        run(
            params,
            **{"inputs": product, "kernel": lambda a, b: a @ b, "reference": lambda a, b: a @ b} | parts,
        )


def test_an_operands_own_name_is_a_prefix_and_a_mask_stays_bool():
    def masked(x, keep):
        return x.masked_fill(~keep, 0)

    assert (
        run(
            {"shape": [6, 40], "x_dtype": "float16", "keep_dtype": "bool"}, kernel=masked, reference=masked
        ).message
        == ""
    )
    with pytest.raises(InputError, match="say the same"):
        run({"shape": [6], "x_dtype": "float16", "input_a_dtype": "float32"}, kernel=masked, reference=masked)


def test_each_output_has_its_dtype_and_its_limits():
    def reference(x):
        return x.softmax(-1), x.logsumexp(-1)

    def kernel(x, off=0.0):
        return x.softmax(-1), x.float().logsumexp(-1) + off

    parts, stated = {"kernel": kernel, "reference": reference}, {**SHAPE, "output_dtype": (None, "float32")}
    assert '"output_dtype": [(None, "float32")]' in run(SHAPE, **parts).message
    assert run(stated, **parts).status == "PASS"
    assert run({**stated, "off": 0.01}, **parts).failure.output == 1
    assert run({**stated, "off": 0.01, "atol": (None, 0.02)}, **parts).status == "PASS"
    assert run({**stated, "ulp": (0.01, None)}, **parts).failure.output == 0


def test_float8_operands_loosen_nothing():
    params = {"shape": [64, 64], "dtype": "float8_e4m3fn", "range": (-2, 2)}
    for gain, status in [(1, "PASS"), (1.03, "FAIL_ASSERT_EXCEPTION")]:
        kernel = lambda a, b, gain=gain: (a.float() @ b.float() * gain).bfloat16()  # noqa: E731
        assert run(params, kernel=kernel, reference=lambda a, b: a @ b).status == status


@pytest.mark.parametrize("backend", ["torch", "tensix"])
def test_a_kernel_writes_what_mutates_names_and_nothing_else(backend):
    def in_place(x):
        x.relu_()

    relu = {**SHAPE, "op": "relu"}
    for kernel in (in_place, lambda x: x.relu_(), lambda x: x.relu_().clone()):
        assert run(relu, backend, kernel=kernel, mutates=["x"]).status == "PASS"
    assert run(relu, backend, kernel=lambda x: x.relu(), mutates=["x"]).message.endswith("left x unwritten")
    assert run(relu, backend, kernel=lambda x: None, mutates=["x"]).failure.symptom == "inaccurate"
    overwritten = run(relu, backend, kernel=lambda x: x.relu_())
    assert (overwritten.kind, overwritten.failure.symptom) == ("memory", "overwrote_input")
    assert overwritten.message.startswith(f"overwrote x: {overwritten.failure.wrong} of its 240 elements")
    reshaped = run(relu, backend, kernel=lambda x: x.unsqueeze_(0).relu()[0])
    assert reshaped.message.startswith("overwrote x: its shape changed from [")


def test_a_reference_may_write_or_return_what_is_mutated():
    def kernel(x, total, gain=1):
        total += x * gain
        return x.abs()

    def writing(x, total):
        total += x
        return x.abs()

    for reference in (writing, lambda x, total: (x.abs(), total + x)):
        parts = {"kernel": kernel, "reference": reference, "mutates": ["total"]}
        assert run(SHAPE, **parts).status == "PASS"
        assert run({**SHAPE, "gain": 2}, **parts).failure.output == 1


def test_a_kernel_that_takes_out_gets_a_poisoned_buffer():
    def kernel(out, x, rows):
        torch.sum(x[:rows], -1, keepdim=True, out=out[:rows])

    assert run({**SHAPE, "op": "sum", "rows": 6}, kernel=kernel).status == "PASS"
    assert run({**SHAPE, "op": "sum", "rows": 4}, kernel=kernel).message.startswith(
        "left 2 elements unwritten"
    )
    assert run({**SHAPE, "rows": 6}, kernel=kernel, reference=lambda x: x.sum(-1, True)).status == "PASS"
    parts = {"inputs": lambda: {"x": torch.randn(6, 9), "out": torch.zeros(6, 1)}, "mutates": ["out"]}
    assert run({"rows": 6}, kernel=kernel, reference=lambda x: x.sum(-1, True), **parts).status == "PASS"
    assert run({"rows": 5, "op": "sum"}, kernel=kernel, **parts).failure.wrong == 1


TIED = {"shape": [16, 60], "dtype": "bfloat16", "range": (100, 103)}


def last_of_ties(x, descending=True):
    values, indices = x.flip(-1).sort(descending=descending, stable=True)
    return values, x.shape[-1] - 1 - indices


@pytest.mark.parametrize(
    ("params", "reference", "pick"),
    [
        ({"op": "sort", "descending": True}, None, lambda v, i: (v, i)),
        ({"op": "topk", "k": 5}, None, lambda v, i: (v[:, :5], i[:, :5].int())),
        ({"op": "argmax"}, None, lambda v, i: i[:, :1]),
        ({}, lambda x: x.topk(5), lambda v, i: (v[:, :5], i[:, :5])),
        ({}, lambda x: x.topk(5, sorted=False).indices, lambda v, i: i[:, :5].flip(-1)),
        ({}, lambda x: x.argsort(descending=True)[:, :3], lambda v, i: i[:, :3]),
        ({}, lambda x: x.max(-1), lambda v, i: (v[:, 0], i[:, 0])),
    ],
)
def test_any_valid_index_passes_on_ties_and_no_other(params, reference, pick):
    def verdict(spoil):
        def kernel(x, **_):
            values, indices = last_of_ties(x)
            return pick(values, spoil(indices))

        return run(TIED | params, kernel=kernel, reference=reference).status == "PASS"

    assert verdict(lambda indices: indices)
    assert not verdict(lambda indices: indices.flip(-1))
    assert not verdict(lambda indices: indices + 60)
    assert not verdict(lambda indices: indices - 60)


def test_indices_must_differ_and_a_stable_sort_has_no_choice():
    top = {"reference": lambda x: x.topk(3).indices}
    assert run(TIED, kernel=lambda x: x.argmax(-1, True).expand(-1, 3), **top).kind == "mismatch"
    assert (
        run(TIED, kernel=last_of_ties, reference=lambda x: x.sort(descending=True, stable=True)).kind
        == "mismatch"
    )
    assert run({**TIED, "op": "sort"}, kernel=lambda x: x.sort().values).status == "PASS"


def test_a_router_may_choose_among_scores_that_round_alike():
    def route(x, w):
        weights, experts = (x @ w).softmax(-1).topk(4)
        return weights / weights.sum(-1, keepdim=True), experts

    parts = {"inputs": lambda: {"x": torch.randn(500, 32) / 8, "w": torch.randn(32, 64)}, "reference": route}
    assert run({"dtype": "bfloat16"}, kernel=route, **parts).status == "PASS"
    assert run(
        {"dtype": "bfloat16"},
        kernel=lambda x, w: (route(x, w)[0], route(x, w * 0.9 + w.flip(0) * 0.1)[1]),
        **parts,
    ).kind


def test_canonical_makes_outputs_comparable():
    def nearest(x, last=False):
        gaps = (x - 101).abs()
        best = gaps == gaps.amin(-1, keepdim=True)
        return (
            (best * torch.arange(60)).amax(-1, True)
            if last
            else (~best * 99 + torch.arange(60)).amin(-1, True)
        )

    parts = {"reference": nearest, "canonical": lambda index, x: (x.gather(-1, index) - 101).abs()}
    assert run(TIED, kernel=lambda x: nearest(x, True), reference=nearest).kind == "mismatch"
    assert run(TIED, kernel=lambda x: nearest(x, True), **parts).status == "PASS"
    assert run(TIED, kernel=lambda x: x.argmax(-1, True), **parts).failure.symptom == "inaccurate"
    assert "`canonical` can't read" in run(TIED, kernel=lambda x: nearest(x) + 60, **parts).message


def test_messages_quote_inputs_only_for_elementwise_ops_and_keep_integers_exact():
    assert ", for gate = " in run(SHAPE, kernel=lambda gate: gate.abs(), reference=lambda x: x.relu()).message
    assert ", for " not in run(SHAPE, kernel=lambda x: x, reference=lambda x: x.cumsum(-1)).message
    big = {"inputs": lambda: {"n": torch.tensor([2**60 + 1])}, "reference": lambda n: n + 1}
    assert (
        f"got {2**60 + 1}, expected {2**60 + 2}, for n = {2**60 + 1}"
        in run(kernel=lambda n: n, **big).message
    )


def test_results_may_be_numpy_arrays_or_complex():
    assert run({"shape": [9]}, kernel=lambda x: x.numpy().sum(), reference=lambda x: x.sum()).status == "PASS"
    assert (
        run({"shape": [64]}, kernel=lambda x: torch.fft.rfft(x), reference=lambda x: torch.fft.rfft(x)).status
        == "PASS"
    )
    assert run(
        {"shape": [64]}, kernel=lambda x: torch.fft.rfft(x).conj(), reference=lambda x: torch.fft.rfft(x)
    ).kind


def test_a_step_is_stored_where_the_reference_itself_would_store_it():
    def rms_norm(x, w):
        wide = x.float()
        return w * (wide * (wide.pow(2).mean(-1, True) + 1e-6).rsqrt()).to(x.dtype)

    parts = {"inputs": lambda: {"x": torch.randn(16, 64).bfloat16(), "w": torch.randn(64)}}
    assert run(kernel=rms_norm, reference=rms_norm, **parts).status == "PASS"
    assert run(kernel=lambda x, w: rms_norm(x, w) * 1.02, reference=rms_norm, **parts).kind == "mismatch"


def test_an_integer_result_wraps_only_if_the_reference_casts_it():
    parts = {"inputs": lambda: {"x": torch.arange(60, 120, dtype=torch.int8)}, "kernel": lambda x: x + x}
    assert run(reference=lambda x: x.long() * 2, **parts).kind == "mismatch"
    assert run(reference=lambda x: (x.long() * 2).to(torch.int8), **parts).status == "PASS"


def test_a_cast_in_the_reference_is_the_dtype_of_the_result():
    parts = {"inputs": lambda: {"x": torch.randn(50)}, "reference": lambda x: x.to(torch.bfloat16)}
    assert run(kernel=lambda x: x.bfloat16(), **parts).status == "PASS"
    assert "bfloat16" in run(kernel=lambda x: x.clone(), **parts).message


def test_a_reference_writes_all_that_is_mutated_or_none():
    def both(x, y):
        x += 1
        y += 1

    with pytest.raises(InputError, match="must write all the tensors"):
        run(SHAPE, kernel=both, reference=lambda x, y: x.add_(1), mutates=["x", "y"])


def test_running_statistics_count_as_written():
    def batch_norm(x, mean, variance):
        return torch.nn.functional.batch_norm(x, mean, variance, training=True)

    def inputs():
        return {"x": torch.randn(8, 6, 5), "mean": torch.randn(6), "variance": torch.rand(6) + 0.5}

    parts = {"inputs": inputs, "reference": batch_norm, "mutates": ["mean", "variance"]}
    assert run(kernel=batch_norm, **parts).status == "PASS"
    assert run(kernel=lambda x, mean, variance: batch_norm(x, None, None), **parts).kind == "mismatch"


def test_a_threshold_for_the_values_loosens_no_index():
    def kernel(x):
        values, indices = x.max(-1)
        return values, (indices + 1).clamp(max=39)

    found = run({"shape": [6, 40], "atol": 2}, kernel=kernel, reference=lambda x: x.max(-1))
    assert found.failure.output == 1


def test_an_axis_that_nearly_names_a_default_of_the_reference_is_a_mistake():
    parts = {"kernel": lambda x, **axes: x * 2, "reference": lambda x, scale=2: x * scale}
    with pytest.raises(InputError, match="'scale'"):
        run({**SHAPE, "scael": 3}, **parts)


def test_a_result_without_data_is_the_kernels_failure():
    found = run(SHAPE, kernel=lambda x: x.to("meta"), reference=lambda x: x.clone())
    assert found.status == "FAIL_ASSERT_EXCEPTION"


def test_a_pass_without_a_finite_element_says_so():
    found = run({**SHAPE, "range": (200, 300)}, kernel=lambda x: x.exp(), reference=lambda x: x.exp())
    assert found.status == "PASS"
    assert "no element of the result is finite" in found.message
