import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from opsweep import quantize
from opsweep.errors import InputError
from opsweep.formats import FORMATS, ROUNDINGS, convert
from support import SHARED

RECORDED = SHARED / "data/block_float.npz"
BLOCK = [27.375, 56.25, -60.25, -87.5, 64.5, 2.71875]
INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    ("dtype", "rounding", "stored"),
    [
        ("bfloat8_b", "host", [27, 56, -60, -88, 64, 3]),
        ("bfloat8_b", "device", [28, 57, -61, -88, 65, 3]),
        ("bfloat8_b", "device_precise", [27, 56, -60, -88, 65, 3]),
        ("bfloat4_b", "host", [32, 64, -64, -80, 64, 0]),
        ("bfloat4_b", "device", [16, 48, -48, -80, 64, 0]),
    ],
)
def test_one_block(dtype, rounding, stored):
    result = quantize(torch.tensor(BLOCK), dtype, rounding)
    assert result.dtype is torch.float32
    assert result.tolist() == stored


@pytest.mark.skipif(not RECORDED.exists(), reason="the recorded outputs of ttnn and ttsim are not here")
def test_recorded_outputs_of_ttnn_and_the_simulator_bit_for_bit():
    data = np.load(RECORDED)
    outputs = [key for key in data if not key.endswith("_in")]
    assert len(outputs) == 13
    for key in outputs:
        *ragged, dtype, rounding = key.split(".")
        source = (
            ragged[0] if ragged else "float32" if rounding == "host" or dtype == "bfloat16" else "bfloat16"
        )
        result = quantize(data[f"{source}_in"], dtype, rounding).numpy()
        assert np.array_equal(result.view(np.int32), data[key].view(np.int32)), key


def test_special_values():
    assert quantize([1.0, INF, -3.0], "bfloat8_b").tolist() == [0, INF, 0]
    assert math.isnan(quantize([NAN, 1.0], "bfloat8_b")[0])
    assert quantize([-NAN, 1.0, NAN], "bfloat8_b", "device").tolist() == [-INF, 0, INF]
    assert quantize([1e-40, 0.0], "bfloat8_b").tolist() == [0, 0]
    assert not quantize([-0.0, -0.001, 100.0], "bfloat8_b").signbit().any()
    assert quantize([127.9], "bfloat8_b").tolist() == [127]


def test_every_bfloat16_value_and_tie_on_the_device():
    bits = torch.arange(0x0080, 0x7F80, dtype=torch.int32) << 16
    for sign in (1, -1):
        value, under_tie, tie, following = (
            (bits + n).view(torch.float32) * sign for n in (0, 0x7FFF, 0x8000, 0x10000)
        )
        assert torch.equal(quantize(value, "bfloat16", "device"), value)
        assert torch.equal(quantize(under_tie, "bfloat16", "device"), value)
        assert torch.equal(quantize(tie, "bfloat16", "device"), following)
    assert quantize([128.5, 1e-39, NAN, -NAN], "bfloat16", "device").tolist() == [129, 0, INF, -INF]
    assert quantize([128.5], "bfloat16").tolist() == [128]


def by_the_rules(block, precision):
    """Host rounding of one block of normal values, in exact arithmetic."""
    top = max(math.frexp(value)[1] for value in block if value) if any(block) else 0
    lost, step = Fraction(2) ** (top - 24), Fraction(2) ** (top - precision)
    steps = [min(round(Fraction(abs(value)) // lost * lost / step), 2**precision - 1) for value in block]
    return [math.copysign(count * step, value) for count, value in zip(steps, block, strict=True)]


MODERATE = st.floats(-1024, 1024, width=32).map(lambda value: value if abs(value) > 1e-20 else 0.0)
TENSORS = arrays(
    np.float32,
    array_shapes(max_dims=3, max_side=3) | st.tuples(st.integers(1, 3), st.integers(1, 50)),
    elements=MODERATE,
)


@given(TENSORS, st.sampled_from(["bfloat8_b", "bfloat4_b"]))
def test_host_rounding_follows_the_rules(values, dtype):
    rows = values.reshape(-1, values.shape[-1]).tolist()
    blocks = [row[at : at + 16] for row in rows for at in range(0, len(row), 16)]
    expected = [value for block in blocks for value in by_the_rules(block, FORMATS[dtype].precision)]
    assert quantize(values, dtype).flatten().tolist() == expected


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(
    "shape", [(700, 1), (100, 7), (40, 33), (3, 1023), (3, 1025), (2, 2500), (2, 2, 1040)]
)
def test_ragged_rows_round_as_if_padded_with_zeros(shape, rounding):
    torch.manual_seed(0)
    values = torch.randn(shape) * torch.randn(shape).mul(3).exp()
    padded = torch.nn.functional.pad(values, (0, -shape[-1] % 32))
    stored = quantize(values, "bfloat8_b", rounding)
    assert torch.equal(stored, quantize(padded, "bfloat8_b", rounding)[..., : shape[-1]])
    assert torch.equal(quantize(stored, "bfloat8_b", rounding), stored)


def test_any_kind_of_input_gives_the_same_and_stays_unchanged():
    torch.manual_seed(0)
    values = torch.randn(20, 40).bfloat16().float()
    before, expected = values.clone(), quantize(values, "bfloat8_b", "device")
    array = values.numpy()
    for same in (
        values.mT.contiguous().mT,
        values.double(),
        values.bfloat16(),
        values.clone().requires_grad_(),
        array[::-1].copy()[::-1],
        array.astype(">f4"),
        values.tolist(),
    ):
        assert torch.equal(quantize(same, "bfloat8_b", "device"), expected)
    assert torch.equal(values, before)
    assert quantize(values, "float32").data_ptr() != values.data_ptr()
    assert quantize(3.3, "bfloat4_b").shape == ()
    assert quantize(torch.empty(3, 0), "bfloat8_b").shape == (3, 0)


def test_other_formats_come_from_torch():
    values = torch.tensor([0.3, -200.7, 1e-3])
    for name in ("float16", "float8_e4m3fn", "float8_e5m2"):
        assert torch.equal(quantize(values, name, "device"), values.to(getattr(torch, name)).float())
        assert convert(values, name).dtype is getattr(torch, name)
    assert quantize([2**60 + 1], "int64").tolist() == [2**60 + 1]
    assert convert([128.5], "bfloat16", "device").dtype is torch.bfloat16


def test_bad_input():
    with pytest.raises(InputError, match="did you mean 'device'"):
        quantize([1.0], "bfloat8_b", "devise")
    with pytest.raises(InputError, match="expected a tensor"):
        quantize("one", "bfloat8_b")
    with pytest.raises(InputError, match="complex"):
        quantize([1j], "bfloat8_b")
