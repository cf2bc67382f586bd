"""The `layout` axis on torch."""

from types import SimpleNamespace

import pytest
import torch

from opsweep import trial
from opsweep.backends import get_backend

TORCH = get_backend("torch")


def given(layout, shape, dtype="float32", **parts):
    seen = []

    def kernel(x):
        seen.append(x)
        return x.clone()

    module = SimpleNamespace(kernel=kernel, reference=lambda x: x.clone(), **parts)
    outcome = trial.run_trial({"shape": shape, "dtype": dtype, "layout": layout}, 0, TORCH, "cpu", module)
    assert outcome.status == "PASS", outcome.message
    return seen[0]


@pytest.mark.parametrize(
    ("layout", "strides", "offset"),
    [
        ("contiguous", (60, 20, 5, 1), 0),
        ("strided", (120, 40, 10, 2), 1),
        ("transposed", (60, 20, 1, 4), 0),
        ("offset", (60, 20, 5, 1), 1),
        ("row_padded", (192, 64, 16, 1), 0),
        ("expanded", (0, 20, 5, 1), 0),
        ("channels_last", (60, 1, 15, 3), 64),
    ],
)
def test_each_layout_has_its_strides_and_serves_any_shape(layout, strides, offset):
    x = given(layout, [2, 3, 4, 5])
    assert (x.stride(), x.storage_offset()) == (strides, offset)
    for shape in ([], [7], [0, 3], [1, 1], [1, 3, 5], [2, 1, 3, 1, 3]):
        for dtype in ("bfloat16", "int8", "bool"):
            assert list(given(layout, shape, dtype).shape) == shape
    for op in ("softmax", "mul_bw"):
        params = {"op": op, "shape": [2, 3, 4, 5], "layout": layout}
        assert trial.run_trial(params, 0, TORCH, "cpu").status == "PASS"


@pytest.mark.parametrize("layout", ["transposed", "row_padded", "expanded", "channels_last"])
def test_a_layout_that_means_nothing_is_contiguous(layout):
    assert given(layout, [7]).stride() == (1,)


def test_a_dimension_of_one_has_the_layouts_stride_too():
    assert given("channels_last", [2, 1, 4, 5]).stride() == (20, 1, 5, 1)
    assert given("transposed", [1, 5]).stride() == (1, 1)


def test_a_tensor_to_write_is_not_expanded():
    assert given("expanded", [3, 4], mutates=["x"]).stride() == (4, 1)


@pytest.mark.parametrize(("layout", "gaps"), [("strided", 15), ("offset", 65), ("row_padded", 33)])
def test_gaps_hold_nan(layout, gaps):
    whole = torch.empty(0).set_(given(layout, [3, 5]).untyped_storage())
    assert whole.isnan().sum() == gaps
