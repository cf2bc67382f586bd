import hashlib
import math
from itertools import product

import pytest
import torch

from opsweep import default_suites, draw_tensor
from opsweep.defaults.edges import EDGES, FLOAT_EDGES, edge_range
from opsweep.errors import InputError


def vectors(suites, *names):
    for name in names or suites:
        ((axes, rows),) = suites[name].items()
        yield from (dict(zip(axes.split(","), row, strict=True)) for row in rows)


def test_each_of_m_k_and_n_is_ragged_alone_and_the_operands_agree():
    found = set()
    for each in vectors(default_suites("matmul"), "shapes"):
        (*_, m, k), (*_, inner, n) = each["shape"], each["input_b_shape"]
        assert k == inner
        found.add((m % 32 > 0, k % 32 > 0, n % 32 > 0))
    assert {(False, False, False), (True, False, False), (False, True, False), (False, False, True)} <= found


def test_an_operand_of_any_lower_rank_broadcasts_along_any_of_its_dimensions():
    found = {
        tuple(size == 1 for size in each["input_b_shape"])
        for each in vectors(default_suites("mul"), "broadcast")
        if len(each["shape"]) == 4
    }
    wanted = {ones for rank in range(1, 4) for ones in product([False, True], repeat=rank) if not ones[0]}
    assert wanted | {()} <= found


def test_a_matmul_may_have_no_rows_or_nothing_to_sum():
    shapes = [each["shape"] for each in vectors(default_suites("matmul"), "shapes")]
    assert {shape.index(0) - len(shape) for shape in shapes if 0 in shape} >= {-1, -2}


def test_every_rank_and_every_dimension_broadcasts_in_either_operand():
    suites = default_suites("add")
    assert {len(each["shape"]) for each in vectors(suites, "shapes")} == set(range(9))
    assert any(0 in each["shape"] for each in vectors(suites, "shapes"))
    found = set()
    for each in vectors(suites, "broadcast"):
        left, right = each["shape"], each["input_b_shape"]
        torch.broadcast_shapes(left, right)
        if len(left) == len(right) == 7:
            found |= {
                (at, one < other)
                for at, (one, other) in enumerate(zip(left, right, strict=True))
                if one != other
            }
    assert len(found) == 14


def test_every_vector_keeps_to_what_the_keywords_say():
    suites = default_suites(
        shapes={"x": "... N", "weight": "N"},
        dtypes=[torch.float16],
        layouts=["contiguous", "transposed"],
        ranks=[2, 3],
        sizes={"N": range(32, 1025, 32)},
        empty=False,
        values={"x": (0, 50)},
        block=[16, 64],
    )
    found = list(vectors(suites))
    assert {each["dtype"] for each in found} == {"float16"}
    assert {each["layout"] for each in found} == {"contiguous", "transposed"}
    assert {len(each["shape"]) for each in found} == {2, 3}
    assert {each["block"] for each in found} == {16, 64}
    widths = {each["shape"][-1] for each in found}
    assert {32, 96, 1024} <= widths <= set(range(32, 1025, 32))
    for each in found:
        x = draw_tensor(each["shape"], each["range"], "float16")
        assert x.numel() and x.min() >= 0 and x.max() <= 50


@pytest.mark.parametrize(
    "dtype", ["float32", "bfloat16", "float16", "float8_e4m3fn", "int8", "uint32", "int64"]
)
def test_an_edge_is_finite_in_its_dtype_unless_it_is_meant_not_to_be(dtype):
    for name, text in EDGES.items():
        if (name in FLOAT_EDGES) == ("float" in dtype) and (value := edge_range(text, dtype)):
            drawn = draw_tensor([40, 50], value, dtype).double()
            is_finite = name not in ("masked", "all_masked", "infinite", "nan")
            assert drawn.isfinite().all() == is_finite or "float8" in dtype, name


def test_extremes_move_to_their_own_suite_and_skipped_values_go():
    suites = default_suites("exp", extremes=["nan"], skip=["infinite"])
    assert all("nan" in each["range"] for each in vectors(suites, "xfail_extremes"))
    assert not [
        each
        for each in vectors(suites, "values")
        if "nan" in str(each["range"]) or "[inf" in str(each["range"])
    ]


def test_indices_stay_below_their_size_and_masked_rows_keep_a_number():
    shapes, values = (
        {"x": "M N", "target": "M", "mask": "M N"},
        {"target": "index N", "mask": "additive mask with a number"},
    )
    for each in vectors(default_suites(shapes=shapes, values=values, dtypes=["float32"]), "shapes"):
        target = draw_tensor(each["input_b_shape"], each["input_b_range"], each["input_b_dtype"])
        assert ((target >= 0) & (target < each["shape"][1])).all()
        assert (draw_tensor(each["input_c_shape"], each["input_c_range"]).amax(-1) > -math.inf).all()


def test_the_suites_are_the_same_in_every_process_and_need_no_torch(project):
    code = (
        "import hashlib, sys, opsweep; suites = opsweep.default_suites('where', mixed=['b', 'c']);"
        "print(hashlib.sha256(repr(suites).encode()).hexdigest(), 'torch' in sys.modules)"
    )
    digest = hashlib.sha256(repr(default_suites("where", mixed=["b", "c"])).encode()).hexdigest()
    for seed in "12":
        project.env["PYTHONHASHSEED"] = seed
        assert project.finish(project.python("-c", code)).stdout == f"{digest} False\n"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs an op, `shapes`, or the `sizes`"),
        ({"op": "sofmax"}, "did you mean 'softmax'"),
        ({"shapes": {"x": "M ... N"}}, "a shape is written as"),
        ({"shapes": {"x": "M N"}, "sizes": {"K": [1]}}, "size 'K'"),
        ({"shapes": {"x": "M N"}, "values": {"y": (0, 1)}}, "operand 'y'"),
        ({"shapes": {"x": "M N"}, "values": {"x": "index V"}}, "counts along V"),
        ({"op": "exp", "dtypes": "float32"}, "must be a list"),
        ({"op": "exp", "dtype": ["float32"]}, "say `dtypes=`"),
        ({"op": "exp", "extremes": ["hug"]}, "did you mean 'huge'"),
        ({"op": "exp", "values": (1, 0)}, "from low to high"),
        ({"op": "exp", "sizes": [-1]}, "whole numbers from 0 up"),
        ({"op": "matmul", "ranks": [1]}, "a rank of 2 or more"),
    ],
)
def test_a_mistake_is_named(keywords, message):
    with pytest.raises(InputError, match=message):
        default_suites(**keywords)
