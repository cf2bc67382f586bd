"""A kernel and a plain reference, no tolerance: sound kernels pass and faulty ones fail."""

import math
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.errors import InputError
from opsweep.generation import Thinning
from opsweep.modules import seed_everything
from support import ROOT

TORCH = get_backend("torch")
FLOATS = [torch.float32, torch.bfloat16, torch.float16]


def outcome(reference, kernel, *shapes, dtype=torch.bfloat16, std=1.0, seed=0, **params):
    def inputs():
        return {f"x{at}": (std * torch.randn(shape)).to(dtype) for at, shape in enumerate(shapes)}

    seed_everything(seed)
    module = SimpleNamespace(inputs=inputs, reference=reference, kernel=kernel)
    return trial.run_trial(params, seed, TORCH, "cpu", module)


def passes(*args, **keywords):
    return outcome(*args, **keywords).status == "PASS"


def in_float32(function):
    return lambda *tensors: function(*(each.float() for each in tensors)).to(tensors[0].dtype)


def scaled(function, gain):
    return in_float32(lambda *tensors: function(*tensors) * gain)


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def one_after_another(x):
    return torch.from_numpy(np.add.accumulate(x.float().numpy(), -1)[..., -1].copy()).to(x.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (attention, [(1, 2, 96, 64)] * 3),
        (lambda x: x.softmax(-1), [(2, 32_000)]),
        (lambda p, v: p.softmax(-1) @ v - 0.1, [(300,), (300, 64)]),
        (lambda a, b: (a @ b).relu(), [(64, 512), (512, 64)]),
        (lambda x, w, b: F.layer_norm(x, w.shape, w, b), [(16, 500), (500,), (500,)]),
        (lambda x, w: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w, [(16, 500), (500,)]),
        (lambda x, w, b: F.conv2d(x, w, b, padding=1), [(1, 8, 12, 12), (6, 8, 3, 3), (6,)]),
        (lambda x, w, u: F.silu(x @ w) * (x @ u), [(32, 64), (64, 48), (64, 48)]),
    ],
)
def test_torchs_own_kernels_pass_and_a_few_percent_more_fails(function, shapes, dtype):
    assert passes(function, function, *shapes, dtype=dtype)
    assert passes(function, in_float32(function), *shapes, dtype=dtype)
    assert not passes(function, scaled(function, 1 + 6 * torch.finfo(dtype).eps + 1e-4), *shapes, dtype=dtype)


@pytest.mark.parametrize("values", [torch.randn, torch.rand, lambda *shape: torch.full(shape, 0.1)])
@pytest.mark.parametrize("op", [None, "sum"])
def test_a_sums_budget_grows_with_its_length(op, values):
    def verdict(length, kernel):
        functions = {"reference": lambda x: x.sum(-1)} if op is None else {}
        module = SimpleNamespace(inputs=lambda: {"x": values(4, length)}, kernel=kernel, **functions)
        seed_everything(0)
        params = {"op": op, "keepdim": False} if op else {}
        return trial.run_trial(params, 0, TORCH, "cpu", module).status == "PASS"

    assert verdict(128_000, lambda x, **_: one_after_another(x))
    assert not verdict(128, lambda x, **_: one_after_another(x) * (1 + 2e-5))
    assert not verdict(128_000, lambda x, **_: one_after_another(x[:, :-2000]))


@pytest.mark.parametrize(
    "values",
    [
        lambda *shape: torch.full(shape, 0.1 + torch.rand(()).item()),
        lambda *shape: torch.rand(shape[0], 1).expand(shape).clone(),
        lambda *shape: torch.randint(1, 4, shape) * 0.3,
    ],
    ids=["constant", "constant rows", "ties"],
)
@pytest.mark.parametrize(
    ("reference", "kernel", "dtype"),
    [
        (lambda x: x.sum(-1), one_after_another, torch.float32),
        (lambda x: x.cumsum(-1), lambda x: torch.from_numpy(np.add.accumulate(x.numpy(), -1)), torch.float32),
        (lambda x: x @ x.T, lambda x: one_after_another(x[:, None] * x), torch.float32),
        (lambda x: (x * 1.7 + 1) * x / 3, None, torch.bfloat16),
        (lambda x: (x * 1.7).square().sum(-1) - 500, None, torch.bfloat16),
    ],
)
def test_equal_values_round_alike(values, reference, kernel, dtype):
    def verdict(kernel, seed):
        module = SimpleNamespace(
            inputs=lambda: {"x": values(24, 1000).to(dtype)}, reference=reference, kernel=kernel
        )
        seed_everything(seed)
        return trial.run_trial({}, seed, TORCH, "cpu", module).kind

    assert [verdict(kernel or reference, seed) for seed in range(8)] == [None] * 8
    assert verdict(scaled(reference, 1 + 1000 * torch.finfo(dtype).eps), 0) == "mismatch"


@pytest.mark.parametrize("total", [lambda x: x.sum(-1), lambda x: x @ x.new_ones(x.shape[-1])])
def test_a_sums_budget_follows_its_partial_sums(total):
    def outcome_with(kernel, order):
        seed_everything(0)
        x = order(torch.randn(64, 8192))
        module = SimpleNamespace(inputs=lambda: {"x": x}, reference=total, kernel=kernel)
        return trial.run_trial({}, 0, TORCH, "cpu", module).status

    def ascending(x):
        return x.sort().values

    assert outcome_with(one_after_another, ascending) == "PASS"
    assert outcome_with(lambda x: x.sum(-1) + 0.1, ascending) != "PASS"
    assert outcome_with(lambda x: x.sum(-1) + 0.003, torch.clone) != "PASS"


def test_a_gain_shows_through_noise_that_is_larger_in_every_element():
    def reference(x, y):
        return (x + 20 + y) - (x + 20)

    shapes = [(9000,), (9000,)]
    assert passes(reference, reference, *shapes)
    failed = outcome(reference, scaled(reference, 1.06), *shapes)
    assert failed.kind == "mismatch"
    assert "as a whole it is 1.06 times the reference" in failed.message


def test_a_log_softmax_may_go_through_the_logsumexp():
    def reference(x):
        return (x + 100).log_softmax(-1)

    assert passes(reference, lambda x: x + 100 - (x + 100).logsumexp(-1, True), (40, 9), dtype=torch.float32)


def test_a_float32_loss_keeps_its_logsumexp_in_float32():
    def loss(x, stored=torch.float32):
        return x.float().logsumexp(-1).to(stored).float() - x[:, 0]

    def reference(x):
        return -x.log_softmax(-1)[:, 0]

    assert passes(reference, loss, (6, 3000), output_dtype="float32")
    assert not passes(reference, lambda x: loss(x, x.dtype), (6, 3000), output_dtype="float32")


def test_products_may_be_subnormal():
    assert passes(torch.mm, torch.mm, (96, 640), (640, 32), std=1e-21, dtype=torch.float32)
    assert not passes(torch.mm, scaled(torch.mm, 1.1), (96, 640), (640, 32), std=1e-21, dtype=torch.float32)


def test_what_only_16_bit_steps_excuse_is_limited_or_fails():
    def divergence(a, b):
        a, b = (a * (a > 1.5)).log_softmax(-1), (b * (b > 1.5)).log_softmax(-1)
        return (a.exp() * (a - b)).sum(-1)

    sound = outcome(divergence, in_float32(divergence), *[(64, 2000)] * 2, std=0.8)
    assert (sound.status, sound.outputs[0].limited) == ("PASS", False)
    assert not passes(divergence, scaled(divergence, 0.9), *[(64, 2000)] * 2, std=0.8)
    few = outcome(divergence, scaled(divergence, 0.9), *[(2, 2000)] * 2, std=0.8)
    assert few.kind == "mismatch" or few.outputs[0].limited


@pytest.mark.parametrize(
    "distances", [torch.cdist, lambda x, c: (x * x).sum(-1, True) - 2 * x @ c.T + (c * c).sum(-1)]
)
def test_noise_makes_no_tie_of_every_index(distances):
    def nearest(x, c):
        return distances(x + 16, c + 16).argmin(-1)

    shapes = [(64, 16), (32, 16)]
    assert passes(nearest, lambda x, c: nearest(x.float(), c.float()), *shapes)
    assert not passes(nearest, lambda x, c: nearest(x, c) * 0, *shapes)


def test_a_pool_may_pick_any_of_its_equal_maxima():
    def pool(x):
        return F.max_pool2d(x.relu(), 2, return_indices=True)

    def last(x, shift=0):
        values, indices = pool(x.flip(1, 2))
        return values.flip(1, 2), (255 - indices.flip(1, 2) + shift * (values.flip(1, 2) == 0)) % 256

    assert passes(pool, last, (4, 16, 16))
    assert not passes(pool, lambda x: last(x, shift=1), (4, 16, 16))


def test_a_float8_result_is_judged():
    def quantize(x, largest=448):
        scaled = x / (x.abs().amax(-1, True) / 448)
        return scaled.clamp(-largest, largest).to(torch.float8_e4m3fn)

    assert passes(quantize, quantize, (64, 128), dtype=torch.float32)
    assert outcome(quantize, lambda x: quantize(x, 240), (64, 128), dtype=torch.float32).kind == "mismatch"


def test_an_accumulator_may_start_from_the_bias():
    def reference(a, b, bias):
        return a @ b + (bias + 9000)

    def kernel(a, b, bias):
        return one_after_another(torch.cat([(bias + 9000).expand(6, 5)[..., None], a[:, None] * b.T], -1))

    assert passes(reference, kernel, (6, 4000), (4000, 5), (5,), dtype=torch.float32)
    assert not passes(reference, scaled(kernel, 1.0001), (6, 4000), (4000, 5), (5,), dtype=torch.float32)


def test_scores_that_float32_cant_tell_apart_share_their_weight():
    def reference(q, k, v):
        return F.scaled_dot_product_attention(*(x + (x > 1) * 2.0**31 for x in (q, k)), v)

    assert passes(reference, reference, (6, 32, 64), (6, 24, 64), (6, 24, 64), dtype=torch.float32)


def test_a_saturated_softmax_may_pick_a_value_that_no_run_did():
    def inputs():
        scores, values = torch.full([4096], 2.0**40), torch.randn(4096, 32)
        scores[0] *= 1 + 2.0**-23
        values[1] = 2.0**31
        return {"scores": scores, "values": values}

    def reference(scores, values):
        return (scores / 3).softmax(-1) @ values

    seed_everything(0)
    module = SimpleNamespace(
        inputs=inputs, reference=reference, kernel=lambda scores, values: values[1].clone()
    )
    found = trial.run_trial({}, 0, TORCH, "cpu", module)
    assert found.status == "PASS" and "limited" in found.message


def test_a_reference_that_cancels_to_nothing_is_still_followed():
    def reference(x, grad):
        x = (x * 0 + 100.5).detach().requires_grad_()
        return torch.autograd.grad(F.layer_norm(x, [4099], grad[0] * 0 + 100.5), x, grad * 0 + 100.5)[0]

    assert passes(reference, in_float32(reference), (10, 4099), (10, 4099))


def test_a_gelu_may_use_an_erf_whose_error_is_absolute():
    for seed in range(40):
        vector = {"op": "bias_gelu_bw", "shape": [2, 96, 100]}
        assert trial.run_trial(vector, seed, TORCH, "cpu").status == "PASS"


def test_positions_stay_in_float32():
    def rope(x, positions=torch.float64, working=torch.float64):
        angles = torch.arange(len(x)).to(positions).to(working)[:, None] * 0.7 ** torch.arange(16).to(working)
        u, v = x.to(working).chunk(2, -1)
        return torch.cat([u * angles.cos() - v * angles.sin(), v * angles.cos() + u * angles.sin()], -1).to(
            x.dtype
        )

    assert passes(rope, lambda x: rope(x, torch.float32, torch.float32), (600, 32))
    assert not passes(rope, lambda x: rope(x, torch.bfloat16, torch.float32), (600, 32))


def test_a_cast_to_float32_in_the_reference_forbids_16_bit_steps():
    def steps(x, y, z):
        return x * y + z

    assert passes(steps, steps, *[(4000,)] * 3)
    assert not passes(in_float32(steps), steps, *[(4000,)] * 3)


def test_a_float32_output_gets_no_16_bit_steps_and_its_neighbour_keeps_them():
    def reference(x):
        rstd = (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
        return x * rstd - 1, rstd

    def kernel(x, rounded):
        rstd = reference(x.float())[1]
        return x * rstd.to(x.dtype) - 1, rstd.to(rounded).float()

    params = {"output_dtype": (None, "float32")}
    assert passes(reference, lambda x: kernel(x, torch.float32), (64, 300), **params)
    failed = outcome(reference, lambda x: kernel(x, torch.bfloat16), (64, 300), **params)
    assert [each.passed for each in failed.outputs] == [True, False]


def test_the_state_of_a_long_recurrence_stays_in_float32():
    def scan(x, state=torch.float64):
        total, totals = torch.zeros(x.shape[1], dtype=state), []
        for row in x:
            totals.append(total := (total + row.abs()).to(state))
        return torch.stack(totals).to(x.dtype)

    assert passes(scan, lambda x: scan(x, torch.float32), (200, 32))
    assert not passes(scan, lambda x: scan(x, torch.bfloat16), (200, 32))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_result_may_lie_on_either_side_of_a_jump(dtype):
    def quantize(x, rounding=torch.round):
        return rounding(x * (127 / x.abs().amax(-1, keepdim=True))).clamp(-127, 127).to(torch.int8)

    def by_division(x):
        return (x / (x.abs().amax(-1, keepdim=True) / 127)).round().clamp(-127, 127).to(torch.int8)

    for seed in range(3):
        assert passes(quantize, by_division, (200, 512), dtype=dtype, seed=seed)
    assert not passes(quantize, lambda x: quantize(x, torch.trunc), (200, 512), dtype=dtype)
    assert passes(
        lambda a, b: (a / b).floor(), lambda a, b: (a * b.reciprocal()).floor(), (9999,), (9999,), dtype=dtype
    )
    assert not passes(
        lambda a, b: (a / b).floor(), lambda a, b: (a / b).trunc(), (9999,), (9999,), dtype=dtype
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_reference_that_leaves_torch(dtype):
    def reference(a, b):
        return np.tanh(a.numpy() @ b.numpy() / 16)

    def kernel(a, b):
        return (a @ b / 16).tanh()

    assert passes(reference, kernel, (40, 300), (300, 30), dtype=dtype)
    failed = outcome(reference, scaled(kernel, 1.1), (40, 300), (300, 30), dtype=dtype)
    assert failed.kind == "mismatch"
    assert "outside torch" in failed.message


def test_a_reference_that_is_random_is_refused():
    with pytest.raises(InputError, match="another result each time"):
        passes(lambda x: x * np.random.rand(999), lambda x: x / 2, (999,))


def test_a_budget_as_large_as_the_result_passes_nothing_unmarked():
    def reference(x, y):
        return (x * y).sin()

    shapes = [(999,), (999,)]
    assert passes(reference, in_float32(reference), *shapes, std=300)
    assert not passes(reference, lambda x, y: x * 0, *shapes, std=3000)
    hopeless = outcome(reference, reference, *shapes, std=1e7, dtype=torch.float32)
    assert hopeless.outputs[0].limited
    assert "limited by its inputs" in hopeless.message


def test_one_wrong_element_shows():
    def kernel(q, k, v):
        out = attention(q, k, v)
        out[0, 1, 70, 5] += 0.1
        return out

    failure = outcome(attention, kernel, *[(1, 2, 96, 64)] * 3).failure
    assert (failure.check, failure.wrong, failure.size) == ("worst", 1, 2 * 96 * 64)


def test_it_is_deterministic_and_leaves_the_generator_alone():
    found = []
    for _ in range(2):
        found.append(outcome(attention, scaled(attention, 1.05), *[(1, 2, 40, 32)] * 3).failure)
        found.append(torch.rand(()).item())
    seed_everything(0)
    torch.randn(3, 2 * 40 * 32)
    assert found[:2] == found[2:] == [found[0], torch.rand(()).item()]
    assert math.isfinite(found[0].excess)


def test_it_is_worked_out_only_when_the_plain_check_fails():
    calls = []

    def reference(x):
        calls.append(x)
        return x * 3 + 1

    assert passes(reference, in_float32(lambda x: x * 3 + 1), (99,))
    assert len(calls) == 2  # on the vector's data, and on the new data that would show a kernel's state


def test_fused_kernels_have_no_false_alarm_and_their_faults_are_caught():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/fused_mutation.py"))
    modules = set(benchmark["FOLDER"].names()) - {"linear_recurrence"}  # whose reference is a long loop
    done = list(benchmark["trials"](sorted(modules), [0], Thinning.of(4, None, 0)))
    assert [each for each in done if each.sound and each.failed[0]] == []
    faults = [each for each in done if not each.sound and each.times >= 2 * benchmark["PLAINLY"]]
    assert len(faults) > 40
    assert sum(each.failed[0] for each in faults) > 0.95 * len(faults)


def test_sharp_attention_excuses_no_missing_scale():
    def unscaled(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, scale=1.0)

    shapes = [(2, 64, 64)] * 3
    assert passes(F.scaled_dot_product_attention, in_float32(F.scaled_dot_product_attention), *shapes, std=6)
    assert not passes(F.scaled_dot_product_attention, in_float32(unscaled), *shapes, std=6)


def test_a_quotient_that_underflows_keeps_its_floor():
    def verdict(kernel):
        tensors = {"a": torch.tensor([-1e-30]), "b": torch.tensor([1e30])}
        module = SimpleNamespace(inputs=lambda: tensors, kernel=kernel)
        return trial.run_trial({"op": "floor_div"}, 0, TORCH, "cpu", module).kind

    assert not verdict(lambda a, b: torch.floor_divide(a, b))
    assert verdict(lambda a, b: (a / b).floor()) == "mismatch"
