"""The compiled verdict is the one that the specification gives, and so the one that a repro gives."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from opsweep import compare, quantize
from opsweep.comparison import EXACT, ROUNDED, Budget, Criteria, Scene
from opsweep.comparison.criteria import criteria_for, failed_checks
from opsweep.comparison.specification import measure_plainly
from opsweep.comparison.verdict import check
from opsweep.formats import FORMATS, ROUNDINGS, plain_rounding
from opsweep.repro.assertions import Rule, assert_close

FLOATS = [form for form in FORMATS.values() if form.is_float]
THRESHOLDS = [{"ulp": 1.5}, {"atol": 1e-3, "rtol": 1e-3}, {"pcc": 0.9999}, {"pcc": 0.9, "atol": 0.5}]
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


def by_specification(scene):
    rounding = plain_rounding(scene.form, scene.rounding)
    found = measure_plainly(scene.actual, scene.expected, rounding, scene.criteria, scene.noise)
    return failed_checks(found, scene.criteria, scene.form.is_float)


@settings(max_examples=1000)
@given(
    form=st.sampled_from(FLOATS),
    rounding=st.sampled_from(ROUNDINGS),
    seed=st.integers(0, 1000),
    decades=st.sampled_from([0, 1, 8]),
    special=st.booleans(),
    constant=st.sampled_from([False, False, False, True]),
    error=st.sampled_from([0, 0.1, 0.4, 1, 3, 50]),
    budget=st.sampled_from([EXACT, ROUNDED, Budget(), Budget(inner=3, stepwise=True)]),
    thresholds=st.sampled_from([{}, {}, {}, *THRESHOLDS]),
    noisy=st.booleans(),
)
def test_the_same_checks_fail(
    form, rounding, seed, decades, special, constant, error, budget, thresholds, noisy
):
    expected = references(seed, decades, special)
    expected = torch.full_like(expected, 1.3) if constant else expected
    actual = quantize(expected * (1 + error * form.eps * torch.randn_like(expected)), form, rounding)
    noise = 4 * form.eps * torch.rand_like(expected) if noisy else None
    scene = Scene(expected, actual, form, rounding, criteria_for(budget, form, **thresholds), noise)
    assert check(scene) == by_specification(scene)


@given(
    dtype=st.sampled_from(["int8", "int64", "uint8", "bool"]),
    seed=st.integers(0, 1000),
    off=st.integers(0, 2),
    thresholds=st.sampled_from([{}, {}, {"atol": 1}, {"ulp": 1}, {"pcc": 0.999}]),
    noise=st.sampled_from([None, 1.0]),
)
def test_the_same_checks_fail_on_integers(dtype, seed, off, thresholds, noise):
    torch.manual_seed(seed)
    form, expected = FORMATS[dtype], torch.randint(0, 100, (40,))
    actual = (expected + torch.randint(off + 1, (40,))).to(form.torch_dtype)
    noise = noise and torch.full((40,), noise, dtype=torch.float64)
    scene = Scene(expected.to(form.torch_dtype), actual, form, "host", Criteria(**thresholds), noise)
    assert check(scene) == by_specification(scene)


def test_neighbours_above_2_to_the_53_differ():
    big = torch.tensor([2**62, 5])
    assert by_specification(Scene(big, big + torch.tensor([1, 0]), FORMATS["int64"])) == ["equality"]
    assert not compare(big, big + torch.tensor([1, 0]))


@pytest.mark.parametrize(
    "actual", [torch.ones(2, 1), torch.ones(2, dtype=torch.float64), torch.tensor([1, math.nan])]
)
def test_in_a_repro_shape_dtype_and_nan_count_under_any_threshold(actual):
    rules = [[Rule([torch.float32], plain_rounding(FORMATS["float32"], "host"), Criteria(atol=10))]]
    assert_close([torch.zeros(2)], [torch.ones(2)], rules)
    with pytest.raises(AssertionError):
        assert_close([actual], [torch.ones(2)], rules)
