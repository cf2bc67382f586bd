"""The compiled pass against plain NumPy, which is slow and easy to believe."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from opsweep import compare
from opsweep.comparison import Budget, Scene, elementwise_errors, measure
from opsweep.comparison.criteria import criteria_for
from opsweep.formats import FORMATS, ROUNDINGS, convert, quantize


def correlation(left, right):
    left, right = (each.astype(np.longdouble) for each in (left, right))
    if left.size < 2 or np.ptp(left) == 0 or np.ptp(right) == 0:
        return None
    left, right = left - left.mean(), right - right.mean()
    return float((left * right).sum() / np.sqrt((left * left).sum() * (right * right).sum()))


@pytest.mark.parametrize(
    ("gain", "offset", "other_gain"),
    [
        (1, 0, 1),
        (1e300, 0, 1),
        (1e-300, 0, 1),
        (1e-310, 0, 1),
        (1, 1e12, 1),
        (1e200, 0, 1e-300),
        (1, 0, 1e-12),
    ],
)
def test_pcc_is_accurate_for_huge_tiny_and_offset_values(gain, offset, other_gain):
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 5000))
    expected, actual = signal * gain + offset, ((signal + noise / 2) * gain + offset) * other_gain
    result = compare(expected, actual)
    assert result.pcc == pytest.approx(correlation(expected, actual), abs=1e-12)
    assert result.floor_pcc == pytest.approx(1, abs=1e-12)
    assert result.atol == abs(actual - expected).max()
    assert not result.passed
    assert compare(expected, expected.copy()).pcc == 1


def test_an_error_too_large_for_float64_still_fails():
    assert not compare([1.7e308, 0.0], [-1.7e308, 0.0])


@pytest.mark.parametrize(
    "form", [each for each in FORMATS.values() if each.kind == "float" and each.bits <= 16], ids=str
)
def test_floor_and_ulp_of_every_value_and_tie(form):
    holder = torch.int16 if form.bits == 16 else torch.int8
    every = torch.arange(2 ** (form.bits - 1)).to(holder).view(form.torch_dtype).double()
    values = every[every.isfinite()]
    gaps = values.diff()
    assert np.array_equal(elementwise_errors(values, values, form).step[:-1], gaps)
    edge = torch.tensor([values[-1] + gaps[-1] * part for part in (0.25, 0.5, 1)] + [math.inf, math.nan])
    probes = torch.cat([edge, *(values[:-1] + gaps * part for part in (0, 0.25, 0.5, 0.75))])
    probes = torch.cat([probes, -probes])
    for rounding in ROUNDINGS:
        floor = elementwise_errors(probes, probes, form, rounding).floor
        np.testing.assert_array_equal(floor, quantize(probes, form, rounding).double())


def test_the_floor_is_rounded_once():
    just_over_a_tie = torch.tensor([1 + 2**-8 + 2**-40], dtype=torch.float64)
    assert elementwise_errors(just_over_a_tie, just_over_a_tie, "bfloat16").floor.tolist() == [1 + 2**-7]


def test_the_ulp_of_a_block_is_that_of_its_largest_value():
    values = [100.0] + [1.0] * 15 + [1.0]
    assert elementwise_errors(values, values, "bfloat8_b").step.tolist() == [1] * 16 + [2**-6]
    assert elementwise_errors(values, values, "bfloat4_b").step.tolist() == [16] * 16 + [2**-2]


@settings(max_examples=300)
@given(
    st.sampled_from([(1,), (5, 3), (40, 37), (3, 700), (100, 32)]),
    st.sampled_from(["float64", "float32", "float16", "bfloat16", "bfloat8_b", "bfloat4_b"]),
    st.sampled_from(ROUNDINGS),
    st.sampled_from([0, 0.001, 0.5]),
    st.sampled_from([0, 0.001, 0.3, 1]),
    st.integers(0, 1000),
)
def test_every_figure_matches_numpy(shape, dtype, rounding, off_share, special_share, seed):
    random, form = np.random.default_rng(seed), FORMATS[dtype]

    def sprinkled(values, share):
        return np.where(
            random.random(shape) < share, random.choice([np.nan, np.inf, -np.inf, 0, 1e39], shape), values
        )

    want = sprinkled(random.normal(size=shape) * 10, special_share)
    spoiled = want * (1 + (random.random(shape) < off_share) * random.normal(size=shape) * 3 * form.eps)
    actual = convert(sprinkled(spoiled, off_share / 10), form, rounding)
    found = measure(Scene(torch.from_numpy(want), actual, form, rounding, criteria_for(Budget(), form)))

    errors, got = elementwise_errors(want, actual, form, rounding), actual.double().numpy()
    misplaced = np.flatnonzero(
        np.isinf(errors.ulps) & ~(np.isfinite(want) & np.isfinite(got) & np.isfinite(errors.floor))
    )
    assert (found.misplaced, found.misplaced_at) == (len(misplaced), misplaced[0] if len(misplaced) else -1)
    finite = np.isfinite(want) & np.isfinite(got) & np.isfinite(errors.floor)
    assert found.finite == finite.sum()
    if not finite.any():
        return
    places = np.flatnonzero(finite)
    want, got, floor, step = (each[finite] for each in (want, got, errors.floor, errors.step))
    error = abs(got - want)
    with np.errstate(all="ignore"):
        assert (found.atol, found.rtol) == (
            error.max(),
            np.nan_to_num(error / abs(want), posinf=np.inf).max(),
        )
        assert found.ulp == pytest.approx((error / step).max())
        excess = np.minimum(abs(got - floor), error - np.minimum(abs(floor - want), step / 2)).clip(0)
        scores = excess / np.maximum(step, min(form.eps, 2**-23) * abs(want))
    assert found.atol_at == (places[error.argmax()] if error.max() else -1)
    assert found.pcc == pytest.approx(correlation(want, got), abs=1e-9)
    assert found.floor_pcc == pytest.approx(correlation(want, floor), abs=1e-9)
    assert (found.worst, found.mean) == pytest.approx((scores.max(), scores.mean()))
    assert found.over == (scores > 2).sum()
    assert found.worst_at == (places[scores.argmax()] if scores.max() else -1)
