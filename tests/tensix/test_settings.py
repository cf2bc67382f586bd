"""The axes that set up a core: what they change on the model, in the verdict, and in TT-NN's call."""

from types import SimpleNamespace

import pytest
import torch

from opsweep import default_suites, tensix_matmul, trial
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InputError, Unsupported
from opsweep.ops.call import as_outputs
from opsweep.ops.source import function_name
from opsweep.repro.declarative import write_verdict
from opsweep.repro.document import Case

TENSIX, TTNN = get_backend("tensix"), get_backend("ttnn")
MATMUL = {"op": "matmul", "shape": [32, 128], "dtype": "bfloat16"}
FLOAT32 = {"dtype": "float32", "fp32_dest_acc_en": True, "packer_l1_acc": False}


def run(module=None, **params):
    return trial.run_trial(MATMUL | params, 1, TENSIX, None, module)


def source(**params):
    return TTNN.script(trial.plan(MATMUL | params, 1)).body


@pytest.mark.parametrize(
    ("axes", "device", "meant"),
    [
        ({}, None, ("HiFi2", False, True, 2)),
        ({"core_grid": (8, 8)}, None, ("LoFi", False, True, 1)),
        ({"core_grid": (8, 8), "math_fidelity": "hifi3"}, None, ("HiFi3", False, True, 1)),
        ({"program_config": {"in0_block_w": 1}}, None, ("LoFi", False, True, 1)),
        (
            {"compute_kernel_config": {"packer_l1_acc": False}, "core_grid": None},
            None,
            ("HiFi2", False, False),
        ),
        (
            {"compute_kernel_config": {"math_fidelity": "LoFi"}, "math_fidelity": "HiFi4"},
            None,
            ("HiFi4", False, True, 2),
        ),
        ({"dtype": "bfloat8_b", "output_dtype": "float32"}, None, ("LoFi", True)),
        ({"dtype": "float32"}, "wormhole_b0", ("HiFi3", True)),
        ({"dtype": "float32"}, "blackhole", ("HiFi4", True)),
    ],
)
def test_what_is_left_out_is_ttnns_default(axes, device, meant):
    call = trial.draw(trial.plan(MATMUL | axes, 1))
    (output,) = get_backend("tensix", BackendOptions(device)).execute(call, None).outputs
    assert torch.equal(output.float(), tensix_matmul(*(each.stored for each in call.operands), *meant))


@pytest.mark.parametrize(("depth", "on_cards"), [(512, 0.99), (1024, 0.98), (2048, 0.95)])
def test_the_pcc_of_long_positive_sums_is_that_of_cards(depth, on_cards):
    """tt-metal 32584."""
    (found,) = run(shape=[64, depth], range=(0, 1)).outputs
    assert found.passed
    assert found.pcc == pytest.approx(on_cards, abs=0.02)
    assert ("limited by the hardware" in found.message) == (found.pcc < 0.99)


@pytest.mark.parametrize("names_it", [False, True])
def test_a_kernel_may_be_only_as_coarse_as_its_vector_says(names_it):
    def coarse(a, b):
        return tensix_matmul(a, b, "LoFi")

    module = SimpleNamespace(kernel=(lambda a, b, math_fidelity: coarse(a, b)) if names_it else coarse)
    assert run(module, math_fidelity="LoFi").status == "PASS"
    assert run(module, math_fidelity="HiFi2").kind == "mismatch"
    assert run(module, math_fidelity=None, core_grid=(8, 8)).kind == "mismatch"


def test_a_16_bit_accumulator_passes_only_where_it_is_set():
    module = SimpleNamespace(kernel=lambda a, b: tensix_matmul(a, b, "HiFi4"))
    long = {"shape": [32, 4096], "math_fidelity": "HiFi4", "packer_l1_acc": False}
    assert run(module, **long).status == "PASS"
    assert run(module, **long, fp32_dest_acc_en=True).kind == "mismatch"


def test_a_sum_is_exact_outside_fast_mode():
    add = {"op": "add", "shape": [64, 64]}
    assert run(**add, fast_and_approximate_mode=False).outputs[0].ulp == 0.5 < run(**add).outputs[0].ulp


@pytest.mark.parametrize(
    ("axes", "text"),
    [
        ({}, "ttnn.matmul(tt_a, tt_b)"),
        ({"op": "add", "fast_and_approximate_mode": False}, "fast_and_approximate_mode=False"),
        ({"op": "abs", "fast_and_approximate_mode": False}, "ttnn.abs(tt_a)"),
        ({"core_grid": (2, 4)}, "core_grid=ttnn.CoreGrid(x=4, y=2)"),
        (
            {"math_fidelity": "LoFi"},
            "packer_l1_acc=True, math_approx_mode=False, math_fidelity=ttnn.MathFidelity.LoFi",
        ),
        (FLOAT32, 'HiFi3) if ttnn.get_arch_name() == "wormhole_b0" else'),
        ({"pad_value": -42}, "layout=ttnn.TILE_LAYOUT, pad_value=-42)"),
        ({"op": "typecast", "output_dtype": "bfloat8_b", "bfp8_pack_precise": True}, "ttnn.typecast("),
        ({"op": "typecast", "output_dtype": "bfloat4_b", "bfp8_pack_precise": False}, "ttnn.typecast("),
    ],
)
def test_ttnn_is_given_what_the_vector_states(axes, text):
    assert text in source(**axes)


@pytest.mark.parametrize("backend", [TENSIX, TTNN], ids=lambda each: each.name)
@pytest.mark.parametrize(
    ("axes", "reason"),
    [
        ({"op": "exp", "math_fidelity": "LoFi"}, "ttnn.exp has no math_fidelity"),
        ({"op": "abs", "fast_and_approximate_mode": True}, "ttnn.abs has no fast"),
        ({"core_grid": (1, 1), "program_config": {"in0_block_w": 1}}, "not both"),
        ({"program_config": {"in0_block_w": 3}}, "doesn't divide the 4 tiles"),
        ({"core_grid": (20, 1)}, "has only"),
        ({"op": "abs", "dtype": "uint16", "pad_value": -1}, "can't hold -1"),
    ],
)
def test_no_setting_is_dropped(backend, axes, reason):
    with pytest.raises(Unsupported, match=reason):
        backend.check(trial.plan(MATMUL | axes, 1))


def test_ttnn_runs_only_the_packing_that_its_op_has():
    with pytest.raises(Unsupported, match="always writes bfloat8_b with bfp8_pack_precise=True"):
        source(op="typecast", output_dtype="bfloat8_b", bfp8_pack_precise=False)


@pytest.mark.parametrize(
    ("axis", "value", "complaint"),
    [
        ("math_fidelity", "HiFi5", "did you mean"),
        ("packer_l1_acc", "yes", r"takes \[False, True\]"),
        ("core_grid", (0, 8), "two positive integers"),
        ("program_config", {"in0_block": 2}, "in0_block_w"),
        ("compute_kernel_config", {"fp32_dest_acc": True}, "did you mean 'fp32_dest_acc_en'"),
        ("pad_value", "junk", "holds a number"),
    ],
)
def test_a_wrong_value_is_refused_before_any_vector_is_made(axis, value, complaint):
    with pytest.raises(InputError, match=f"axis '{axis}'.*{complaint}"):
        trial.check_axes({name: [each] for name, each in (MATMUL | {axis: value}).items()})


def test_what_the_padding_holds_takes_part_in_a_block():
    ragged = {"op": "reciprocal", "shape": [8, 7], "dtype": "bfloat8_b", "range": (1, 3)}
    assert run(**ragged).message.startswith("output is all zero")
    assert run(**ragged, pad_value=1).status == "PASS"
    assert run(**ragged | {"op": "neg"}, pad_value=1000).kind == "mismatch"


def test_the_default_sweep_fills_the_padding():
    assert "padding" not in default_suites("sum")
    ((axes, rows),) = default_suites("sum", backend="ttnn")["padding"].items()
    vectors = [dict(zip(axes.split(","), row, strict=True)) for row in rows]
    assert {(each["dtype"], each["pad_value"]) for each in vectors} >= {("bfloat16", -1000), ("uint16", 1000)}
    assert all(each["shape"][-1] % 32 and run(**each).status == "PASS" for each in vectors)


@pytest.mark.parametrize("op", ["linear", "layer_norm"])
def test_a_repro_allows_what_the_run_does(op):
    call = trial.draw(trial.plan(MATMUL | {"op": op, "shape": [8, 64]}, 1))
    case, names = Case(None), {slot.variable: slot.stored for slot in call.operands}
    case.uses(as_outputs)
    write_verdict(case, call, TTNN)
    text = "\n".join([*case.imports, *dict.fromkeys(case.helpers), *case.body])
    assert "import opsweep" not in text
    assert "from opsweep" not in text
    names[function_name(call.op)] = call.op.function
    (sound,) = TENSIX.execute(call, None).outputs
    exec(text, names | {"actual": [sound]})
    with pytest.raises(AssertionError, match="check failed"):
        exec(text, names | {"actual": [sound * 0.97]})
