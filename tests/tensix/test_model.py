import math
from types import SimpleNamespace

import pytest
import torch

from opsweep import quantize, trial
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InputError, Unsupported
from opsweep.ops import CATALOG
from opsweep.tenstorrent.tensix.memory import MemoryConfig, parse_memory_config
from opsweep.tenstorrent.tensix.recipes import RECIPES

TENSIX = get_backend("tensix")


def run(backend=TENSIX, module=None, **params):
    return trial.run_trial(params, 1, backend, None, module)


def call_and_outputs(module=None, **params):
    call = trial.draw(trial.plan(params, 1, module))
    return call, TENSIX.execute(call, None).outputs


def test_every_recipe_is_of_a_catalog_op():
    assert RECIPES.keys() <= CATALOG.keys()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_op_passes_on_a_ragged_shape(dtype):
    outcomes = {
        name: run(op=name, shape=[2, 6, 22], dtype="int32" if op.takes == "integer" else dtype)
        for name, op in CATALOG.items()
    }
    assert {name: each.message for name, each in outcomes.items() if each.status != "PASS"} == {}


def test_every_op_of_one_step_gives_the_floor_in_block_formats():
    single = [name for name, op in CATALOG.items() if name not in RECIPES and op.takes != "integer"]
    outcomes = {name: run(op=name, shape=[2, 6, 32], dtype="bfloat8_b") for name in single}
    assert {name: each.message for name, each in outcomes.items() if each.status != "PASS"} == {}


def test_every_composite_runs_on_padded_blocks_in_mixed_formats():
    for name in RECIPES:
        outcome = run(op=name, shape=[3, 22], dtype="bfloat16", input_a_dtype="bfloat8_b")
        assert outcome.kind in (None, "mismatch"), name
        assert "shape is" not in outcome.message, name
        assert "dtype is" not in outcome.message, name


@pytest.mark.parametrize(
    "params",
    [
        {"op": "gelu_bw", "approximate": "tanh"},
        {"op": "pow", "exponent": 3},
        {"op": "pow", "exponent": -1.5},
        {"op": "pow_bw", "exponent": 0.5},
        {"op": "pow_bw", "exponent": 0},
        {"op": "rdiv", "round_mode": "trunc"},
        {"op": "div_bw", "round_mode": "floor"},
        {"op": "div_bw", "scalar": 3.0},
        {"op": "polyval", "coeffs": (2.0,)},
        {"op": "logit", "epsilon": 0.2},
        {"op": "logit_bw", "epsilon": 0.2},
        {"op": "atan2", "range": "special(-3, 3, values=[0], share=0.5)"},
        {"op": "sqrt_bw", "dtype": "bfloat16", "range": "special(-3, 3, values=[0])"},
        {"op": "xlogy_bw", "grad_range": (1, 2), "range": "special(-3, 3, values=[0])"},
        {"op": "hypot", "shape": []},
        {"op": "hypot", "input_b_shape": [8, 1]},
        {"op": "hypot", "output_dtype": "bfloat8_b", "input_b_shape": [1]},
        {"op": "add", "dtype": "bfloat8_b", "input_a_shape": [8, 1], "range": (1, 2)},
        {"op": "exp", "dtype": "bfloat8_b", "shape": []},
        {"op": "hypot_bw", "dtype": "bfloat8_b", "shape": [0, 7]},
        {"op": "gtz", "dtype": "bfloat8_b"},
        {"op": "typecast", "dtype": "int32", "output_dtype": "bfloat8_b"},
        {"op": "typecast", "dtype": "bfloat8_b", "output_dtype": "int32"},
        {"op": "mul", "dtype": "uint8", "range": (0, 255)},
    ],
    ids=str,
)
def test_arguments_broadcasting_and_casts(params):
    outcome = run(**{"shape": [8, 20], "dtype": "float32"} | params)
    assert outcome.status == "PASS", outcome.message


def test_a_composite_is_its_steps_on_whole_padded_tiles():
    call, outputs = call_and_outputs(
        op="hypot_bw", shape=[2, 5, 20], dtype="bfloat8_b", grad_dtype="bfloat16"
    )
    grad, a, b = (torch.nn.functional.pad(each.stored.float(), (0, 12, 0, 27)) for each in call.operands)

    def block(values):
        return quantize(values, "bfloat8_b", "device")

    inverse = block(1 / block(block(block(a * a) + block(b * b)).sqrt()))
    for output, operand in zip(outputs, (a, b), strict=True):
        expected = quantize(grad * block(operand * inverse), "bfloat16", "device")[:, :5, :20]
        assert output.dtype is torch.bfloat16
        assert torch.equal(output.float(), expected)


def test_finite_padding_takes_its_part_in_the_exponent():
    ragged, whole = (run(op="exp", shape=[8, width], dtype="bfloat8_b", range=(-9, -8)) for width in (7, 16))
    assert ragged.message.startswith("output is all zero")
    assert whole.status == "PASS"


def test_a_users_kernel_sees_real_values_and_its_result_is_stored():
    seen = []

    def kernel(a):
        seen.append((a.shape, a.dtype))
        return 1 / a.float()

    module = SimpleNamespace(kernel=kernel)
    for dtype in "bfloat16", "bfloat8_b":
        params = {"op": "reciprocal", "shape": [4, 20], "dtype": dtype, "range": (1, 3)}
        assert torch.equal(call_and_outputs(module, **params)[1][0], call_and_outputs(**params)[1][0])
    assert seen == [((4, 20), torch.bfloat16), ((4, 20), torch.float32)]


@pytest.mark.parametrize(
    ("kernel", "complaint"),
    [(lambda a: a[1:], "shape is"), (lambda a: a.long(), "dtype is"), (lambda a: None, "not a tensor")],
)
def test_a_malformed_result_of_a_kernel_fails(kernel, complaint):
    assert (
        complaint
        in run(module=SimpleNamespace(kernel=kernel), op="abs", shape=[4, 20], dtype="bfloat8_b").message
    )


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"dtype": "float16"}, "no float16"),
        ({"output_dtype": "int64"}, "no int64"),
        ({"layout": "strided"}, "no strided layout"),
        ({"dtype": "bfloat8_b", "layout": "row_major"}, "needs tile layout"),
        ({"op": "mul_bw", "input_b_shape": [1, 64]}, "don't broadcast"),
        ({"memory_config": {"strategy": "height", "grid": (9, 8)}}, "wormhole_b0 has 8x8 cores"),
        ({"memory_config": {"strategy": "height", "shard_shape": (48, 64)}}, "not whole tiles"),
        ({"memory_config": {"strategy": "height", "shard_shape": (32, 32)}}, "as wide as"),
        ({"memory_config": {"strategy": "width", "shard_shape": (32, 32)}}, "as high as"),
        ({"memory_config": {"strategy": "block", "grid": (2, 4), "shard_shape": (64, 32)}}, "takes 4 shards"),
        ({"output_memory_config": {"strategy": "width", "shard_shape": (32, 32)}}, "the output can't be"),
    ],
)
def test_what_a_card_cannot_do_is_unsupported(params, reason):
    with pytest.raises(Unsupported, match=reason):
        run(**{"op": "abs", "shape": [256, 64], "dtype": "bfloat16"} | params)


def test_l1_holds_the_operands_and_the_output_together():
    one_core = {"op": "neg", "dtype": "bfloat16", "memory_config": {"strategy": "height", "grid": (1, 1)}}
    assert run(**one_core, shape=[340 * 32, 32]).status == "PASS"
    with pytest.raises(RuntimeError, match="for the output") as raised:
        run(**one_core, shape=[340 * 32 + 1, 32])
    assert TENSIX.classify(str(raised.value)) == "FAIL_L1_OUT_OF_MEM"
    assert run(**one_core, shape=[341 * 32, 32], output_memory_config="dram").status == "PASS"
    blackhole = get_backend("tensix", BackendOptions("Blackhole"))
    assert (blackhole.arch, run(blackhole, **one_core, shape=[341 * 32, 32]).status) == ("blackhole", "PASS")


def test_padding_takes_room_too():
    thin = {"op": "neg", "shape": [50_000, 1, 1], "dtype": "bfloat16", "memory_config": "l1"}
    with pytest.raises(RuntimeError, match=f"allocate {50_000 * 2048} B L1 buffer across 64 banks"):
        run(**thin)
    assert run(**thin, layout="row_major").status == "PASS"


def test_an_unknown_device_is_refused_in_the_controller():
    with pytest.raises(InputError, match="did you mean 'blackhole'"):
        get_backend("tensix", BackendOptions("blackhol")).devices()


def test_memory_configs():
    given = {"strategy": "Block", "grid": [2, 4], "orientation": "COL_MAJOR"}
    assert parse_memory_config(given) == MemoryConfig("block_sharded", (2, 4), None, "col_major")
    for wrong, complaint in [
        ("hieght_sharded", "did you mean 'height_sharded'"),
        (3, "a memory config is"),
        ({"strategy": "height", "gird": (1, 1)}, "did you mean 'grid'"),
        ({"strategy": "height", "grid": (0, 1)}, "two positive integers"),
        ({"strategy": "height", "shard_shape": (32, math.inf)}, "two positive integers"),
        ({"strategy": "l1", "grid": (1, 1)}, "not sharded"),
    ]:
        with pytest.raises(InputError, match=complaint):
            parse_memory_config(wrong)
