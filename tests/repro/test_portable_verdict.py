"""The verdict that a repro carries is the one that the run gave."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from opsweep import compare, quantize
from opsweep.comparison import EXACT, ROUNDED, Budget, elementwise_errors
from opsweep.formats import FORMATS
from opsweep.repro import verdict

ROUNDINGS = {
    ("float64", "host"): verdict.nearest,
    ("float32", "host"): verdict.nearest,
    ("float16", "host"): verdict.nearest,
    ("bfloat16", "host"): verdict.nearest,
    ("bfloat16", "device"): verdict.packed,
    ("bfloat8_b", "device"): verdict.packed_blocks(7),
    ("bfloat8_b", "device_precise"): verdict.packed_blocks(7, precise=True),
    ("bfloat4_b", "device"): verdict.packed_blocks(3),
}
SPECIALS = torch.tensor(
    [0, math.inf, -math.inf, math.nan, 65519, 65520, 3.4e38, 1e-39, 1e39], dtype=torch.float64
)


def references(seed, decades, special):
    torch.manual_seed(seed)
    values = torch.randn(6, 23, dtype=torch.float64) * 10 ** (
        decades * torch.randn(6, 23, dtype=torch.float64)
    )
    if special:
        values.view(-1)[torch.randperm(values.numel())[: len(SPECIALS)]] = SPECIALS
    return values


def passes(assertion, *args, **keywords):
    try:
        assertion(*args, **keywords)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize(("dtype", "rounding"), ROUNDINGS)
@pytest.mark.parametrize("decades", [0, 2, 15])
def test_floor_and_ulp_are_the_same(dtype, rounding, decades):
    expected = references(decades, decades, special=True)
    floor, ulp = ROUNDINGS[dtype, rounding](expected, FORMATS[dtype].torch_dtype)
    ours = elementwise_errors(expected, expected, dtype, rounding)
    torch.testing.assert_close(floor, torch.from_numpy(ours.floor), rtol=0, atol=0, equal_nan=True)
    finite = floor.isfinite()
    assert torch.equal(ulp[finite], torch.from_numpy(ours.step)[finite])


@settings(max_examples=400)
@given(
    kind=st.sampled_from(list(ROUNDINGS)),
    seed=st.integers(0, 1000),
    decades=st.sampled_from([0, 1, 8]),
    special=st.booleans(),
    error=st.sampled_from([0, 0.1, 0.4, 1, 3, 50]),
    criteria=st.sampled_from(
        [
            EXACT,
            ROUNDED,
            Budget(),
            Budget(inner=3, stepwise=True),
            {"ulp": 1.5},
            {"atol": 1e-3, "rtol": 1e-3},
            {"pcc": 0.9999},
        ]
    ),
    noisy=st.booleans(),
)
def test_verdicts_agree(kind, seed, decades, special, error, criteria, noisy):
    (dtype, rounding), form = kind, FORMATS[kind[0]]
    expected = references(seed, decades, special)
    actual = quantize(expected * (1 + error * form.eps * torch.randn_like(expected)), dtype, rounding)
    arguments = actual.to(form.torch_dtype), expected, form.torch_dtype
    if isinstance(criteria, dict):
        theirs = passes(verdict.assert_within, *arguments, ROUNDINGS[kind], **criteria)
        options = criteria
    else:
        unit = form.eps if criteria.stepwise else min(form.eps, 2**-23)
        noise = noisy * 4 * form.eps * torch.rand_like(expected)
        limits = criteria.worst, criteria.overall, criteria.inner * unit, noise
        theirs = passes(verdict.assert_close, *arguments, *limits, ROUNDINGS[kind])
        options = {"budget": criteria, "scale": noise / unit}
    assert theirs == compare(expected, arguments[0], dtype, rounding=rounding, **options).passed


@pytest.mark.parametrize(
    "actual", [torch.ones(2, 1), torch.ones(2, dtype=torch.float64), torch.tensor([1, math.nan])]
)
def test_shape_dtype_and_nan_count_under_any_threshold(actual):
    assert not passes(verdict.assert_within, actual, torch.ones(2), torch.float32, atol=10)
