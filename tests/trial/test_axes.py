from types import SimpleNamespace

import pytest
import torch

from opsweep import scalar
from opsweep.errors import InputError
from opsweep.trial import check_axes, plan

BASE = {"op": ["div_bw"], "shape": [[2, 3]]}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"op": ["div_bw", "hypto_bw"]}, "unknown op 'hypto_bw'; did you mean 'hypot_bw'"),
        ({"op": [["exp"]]}, "unknown op"),
        ({"op": None}, "no `op` axis"),
        ({"op": None, "ops": ["exp"]}, "did you mean 'op'"),
        ({"shape": None}, "no `shape` axis"),
        ({"shape": None, "shapes": [[2]]}, "did you mean 'shape'"),
        ({"shape": [32, 32]}, "list of sizes"),
        ({"shape": [[2, -1]]}, "list of sizes"),
        ({"grad_dtype": ["bfloat8"]}, "axis 'grad_dtype'.*did you mean 'bfloat8_b'"),
        ({"layout": ["tiled"]}, "did you mean 'tile'"),
        ({"range": [-1, 1]}, "pair"),
        ({"rounding_mode": ["floor"]}, "did you mean 'round_mode'"),
        ({"op": ["div_bw", "exp"], "round_mode": [None]}, "for the op exp, which takes no keyword"),
        ({"input_c_dtype": ["float32"]}, "names no operand of div_bw"),
        ({"reference": ["drawn"]}, "choose from source, stored"),
        ({"memory_config": ["l2"]}, "unknown memory"),
        ({"pcc": [99]}, "from -1 to 1"),
        ({"atol": [-1]}, "can't be -1"),
        ({"bfp8_pack_precise": ["yes"]}, r"takes \[False, True\]"),
        ({"scalar": ["scalar(2, 1)"]}, "from low to high"),
    ],
)
def test_a_bad_suite_is_refused_with_its_cause(changes, words):
    with pytest.raises(InputError, match=words):
        check_axes({axis: values for axis, values in (BASE | changes).items() if values})


@pytest.mark.parametrize(
    ("functions", "changes", "words"),
    [
        ({"kernel": lambda x: x}, {"op": ["mine"]}, "needs `kernel` and `reference`"),
        ({"kernel": lambda x, gain: x}, {"op": ["exp"]}, "`kernel` needs 'gain'"),
        ({"kernel": lambda x: x}, {"op": ["elu"], "alpha": [2]}, "`kernel` doesn't take 'alpha'"),
        ({"kernel": lambda x: x}, {"op": ["add"]}, "takes 1 tensor, but add has 2"),
        ({"kernel": lambda x, *, block=1: x}, {"op": ["exp"], "blok": [2]}, "did you mean 'block'"),
    ],
)
def test_functions_that_dont_fit_the_suite_are_refused(functions, changes, words):
    with pytest.raises(InputError, match=words):
        check_axes(BASE | changes, SimpleNamespace(**functions))


def test_a_prefix_sets_one_operand_and_the_op_supplies_the_rest():
    params = {
        "op": "div_bw",
        "shape": [2, 3],
        "input_b_shape": (4, 1, 3),
        "dtype": torch.bfloat16,
        "grad_dtype": "Float32",
    }
    slots = plan(params | {"input_a_layout": "Layout.TILE", "input_a_range": [1, 2]}, 0).operands
    assert [(s.name, s.shape, s.dtype, s.layout) for s in slots] == [
        ("grad", (4, 2, 3), "float32", None),
        ("input_a", (2, 3), "bfloat16", "tile"),
        ("input_b", (4, 1, 3), "bfloat16", None),
    ]
    assert [slot.range.holds_zero for slot in slots] == [True, False, False]


def test_other_operands_take_their_shapes_from_the_first():
    def shapes_of(**params):
        return [slot.shape for slot in plan({"shape": [2, 3, 5], **params}, 0).operands]

    assert shapes_of(op="matmul") == [(2, 3, 5), (2, 5, 3)]
    assert shapes_of(op="linear", input_b_shape=[5, 7]) == [(2, 3, 5), (5, 7), (7,)]
    assert shapes_of(op="sum_bw", dim=1, keepdim=False) == [(2, 5), (2, 3, 5)]


def test_a_scalar_replaces_the_second_operand_and_outlives_a_change_of_shape():
    first, second = (plan({"op": "mul", "shape": [n], "scalar": scalar(1, 99)}, 5) for n in (2, 3))
    assert [slot.name for slot in first.operands] == ["input_a"]
    assert (
        first.kwargs == second.kwargs != plan({"op": "mul", "shape": [2], "scalar": scalar(1, 99)}, 6).kwargs
    )
