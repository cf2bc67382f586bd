import math
import re

import numpy as np
import pytest
import torch

from opsweep import assert_close, compare, quantize
from opsweep.comparison import EXACT, Budget
from opsweep.errors import InputError
from opsweep.formats import FORMATS, ROUNDINGS, convert
from opsweep.model import Failure

FLOATS = [name for name, form in FORMATS.items() if form.is_float]
INF, NAN = math.inf, math.nan


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_correctly_rounded_result_passes_on_any_values(dtype, rounding):
    exact = normal(60, 75) * (normal(60, 75).flip(0) * torch.linspace(0, 40, 60)[:, None]).exp()
    exact[::7, ::11], exact[1::9, 3], exact[2::9, 40], exact[3::9, 70] = 0, INF, -INF, NAN
    result = compare(exact, convert(exact, dtype, rounding), dtype, rounding=rounding, exact_dtype=True)
    assert result.passed, result.message


def with_four_nan(exact):
    return exact.index_put((torch.arange(4), torch.arange(4)), torch.tensor(NAN, dtype=exact.dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "spoil", [lambda x: 2 * x, lambda x: x + 100, with_four_nan, torch.neg, torch.zeros_like, lambda x: x.T]
)
def test_what_pcc_lets_through_fails(dtype, spoil):
    exact = normal(64, 64)
    assert not compare(exact, convert(spoil(exact), dtype), dtype)


@pytest.mark.parametrize("stated", [{}, {"pcc": 0.99}, {"atol": 1e9}, {"ulp": INF}])
def test_thresholds_never_replace_the_other_checks(stated):
    exact = torch.where(normal(32, 32) > 2, INF, normal(32, 32))
    assert compare(exact, exact.float(), **stated)
    for wrong in (with_four_nan(exact), torch.where(exact == INF, -INF, exact), exact.clamp(max=3e38)):
        assert "wrong NaN or infinity" in compare(exact, wrong.float(), **stated).message
    assert compare(exact, exact.float()[None], **stated).message == "shape is [1, 32, 32], expected [32, 32]"
    assert compare(exact, exact.half(), "bfloat16", **stated).message == "dtype is float16, expected bfloat16"


@pytest.mark.parametrize("stated", [{}, {"pcc": 0.99}])
def test_constants_and_single_elements_have_no_pcc(stated):
    ones = torch.ones(32, 32)
    fives = compare(ones, 5 * ones, **stated)
    assert (fives.passed, fives.pcc, fives.atol) == (False, None, 4)
    assert compare(ones, ones, **stated)
    assert compare(torch.tensor([3.14159]), torch.tensor([3.15625]).bfloat16(), **stated)
    assert not compare(torch.tensor([3.14159]), torch.tensor([3.5]).bfloat16(), **stated)
    assert not compare(normal(32, 32), ones, **stated)


def test_a_nearly_constant_result_passes_as_limited_by_its_format():
    exact = torch.linspace(-0.07, 0.07, 4096, dtype=torch.float64).cos()
    result = compare(exact, exact.bfloat16())
    assert (result.passed, result.limited, result.floor_pcc) == (True, True, result.pcc)
    assert result.pcc < 0.99
    assert "limited by bfloat16" in result.message
    assert "so is the floor's" in compare(exact, exact.bfloat16(), pcc=0.99).message
    assert not compare(exact, exact.float()).limited


def test_nan_where_the_reference_overflows_names_the_count_and_first_input():
    inputs = torch.arange(80.0, 100.0)
    wrong = torch.where(inputs >= 89, NAN, inputs.exp())
    message = compare(inputs.double().exp(), wrong, inputs=[inputs]).message
    assert "11 of 20 elements" in message
    assert "the first at [9]: got nan" in message
    assert message.endswith("for input = 89")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "bfloat8_b"])
def test_one_wrong_element_in_a_million(dtype):
    exact = normal(1000, 1000)
    actual = convert(exact, dtype)
    actual[777, 123] += 0.5
    message = compare(exact, actual, dtype).message
    assert message.startswith("1 of 1,000,000 elements")
    assert re.search(r"off by [\d.e+]+ ULP, limit [2-4][\d.]* ULP", message)
    assert "worst at [777, 123]" in message


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
def test_one_ulp_in_every_element(dtype):
    exact = normal(100, 100)
    rounded = convert(exact, dtype)
    message = compare(exact, torch.nextafter(rounded, 2 * rounded)).message
    assert message.startswith("the mean error of 10,000 elements")


def test_truncation_is_not_rounding():
    exact = normal(300, 300).float()
    assert not compare(exact, (exact.view(torch.int32) & -65536).view(torch.float32).bfloat16())


def test_small_elements_count_beside_large_ones():
    exact = torch.linspace(-50, 50, 1000, dtype=torch.float64).exp()
    result = compare(exact, torch.where(exact < 1e-10, 0, exact).float())
    assert not result
    assert result.pcc > 0.999999


def test_an_all_zero_output_is_named():
    assert compare(normal(8, 8), torch.zeros(8, 8)).message.startswith(
        "output is all zero, reference is not; 64"
    )
    assert compare(torch.zeros(8), torch.zeros(8))


def test_nan_turned_infinite_is_a_limit_only_on_the_device():
    exact = torch.tensor([NAN, -NAN, 1.0, 2.0])
    for dtype in ("bfloat16", "bfloat8_b"):
        actual = quantize(exact, dtype, "device")
        result = compare(exact, actual, dtype, rounding="device")
        assert (result.passed, result.limited) == (True, True)
        assert f"2 NaN became infinite, a known limit of {dtype}" in result.message
        assert not compare(exact, actual, dtype, rounding="host")
        assert not compare(exact, actual.nan_to_num(0, 0, 0), dtype, rounding="device")


def test_a_block_format_may_come_from_the_host_or_the_device():
    exact = with_four_nan(normal(256, 256))
    packed = quantize(exact, "bfloat4_b", "device")
    assert compare(exact, packed, "bfloat4_b")
    assert not compare(exact, packed, "bfloat4_b", rounding="host")


def test_an_infinity_in_a_block_excuses_only_zeros_beside_it():
    exact = torch.tensor([INF, 3.0, -2.0])
    assert compare(exact, torch.tensor([INF, 0, 0]), "bfloat8_b")
    assert not compare(exact, torch.tensor([INF, 6.0, 0]), "bfloat8_b")
    assert not compare(exact, torch.tensor([INF, 1e36, 0]), "bfloat8_b")


def test_a_scale_allows_for_cancellation_and_no_more():
    left, right = normal(64, 512).float(), normal(513, 64)[1:].float()
    exact, scale = left.double() @ right.double(), left.abs() @ right.abs()
    assert not compare(exact, left @ right)
    assert compare(exact, left @ right, scale=2 * scale)
    assert not compare(exact, left @ right * (1 + 1e-4), scale=2 * scale)
    assert compare(exact, (left @ right).bfloat16(), scale=scale)
    assert not compare(exact, (left @ right * 1.01).bfloat16(), scale=scale)


def test_budgets():
    exact = torch.ones(100, dtype=torch.float64)
    off = exact.bfloat16().index_fill(0, torch.tensor(5), 1 + 3 * 2**-7)
    assert compare(exact, off, budget=Budget(worst=3))
    assert not compare(exact, off, budget=Budget(worst=2.9))
    assert compare(exact, off, budget=Budget(inner=2, stepwise=True))
    assert not compare(exact, off, budget=Budget(inner=2))
    assert not compare(exact, exact + 2**-52, budget=EXACT)


def test_stated_thresholds_replace_the_budget():
    exact = torch.tensor([1.0, 2.0, 100.0])
    actual = exact + torch.tensor([0.25, 0.0, 1.0])
    assert compare(exact, actual, atol=1)
    assert compare(exact, actual, rtol=0.25)
    assert compare(exact, actual, atol=0.25, rtol=0.0075)
    assert compare(exact, actual, "bfloat16", ulp=32)
    assert not compare(exact, actual, "bfloat16", ulp=31)
    assert not compare(exact, actual, pcc=0.5, atol=0.5)
    assert not compare(exact, actual, pcc=1, atol=5)
    assert compare(exact, 2 * exact, pcc=0.99)
    assert compare(exact, actual, atol=0.5).message == (
        "1 of 3 elements (33.3%) past the limit of atol 0.5, the worst at [2]: got 101, expected 100"
    )
    assert not compare(normal(9), normal(9).bfloat16(), atol=0)


def test_integers_are_exact_at_any_size():
    big = torch.tensor([2**62 + 1, -(2**63), 7])
    assert compare(big, big.clone()).atol == 0
    off = compare(big, big - torch.tensor([1, 0, 0]))
    assert (off.passed, off.atol, off.ulp) == (False, 1, 1)
    assert f"got {2**62}, expected {2**62 + 1}" in off.message
    assert compare(big, big - torch.tensor([1, 0, 0]), atol=1)
    assert compare(big[:2], big[:2].flip(0)).atol == 2**63 + 2**62
    assert not compare(np.array([2**64 - 1], np.uint64), np.array([2**64 - 2], np.uint64))
    assert not compare(np.array([2**63 - 1], np.int64), np.array([2**63], np.uint64))
    assert not compare(torch.tensor([2.0**60], dtype=torch.float64), torch.tensor([2**60 + 1]), "int64")
    assert not compare(torch.tensor([300]), torch.tensor([44], dtype=torch.int8))
    assert not compare(torch.tensor([2.5]), torch.tensor([2]), "int64")
    assert not compare(torch.tensor([NAN]), torch.tensor([0]), "int64")
    assert not compare(torch.tensor([True, False]), torch.tensor([True, True]))
    assert compare(torch.tensor([True, False]), np.array([True, False]))


def test_the_dtype_must_be_right():
    exact = torch.ones(4)
    assert compare(exact, exact.int()).message == "dtype is int32, expected float32"
    assert compare(exact.bfloat16(), exact).message == "dtype is float32, expected bfloat16"
    assert not compare(exact, exact.bfloat16(), "float32")
    assert compare(exact, exact, "bfloat16")
    assert not compare(exact, exact, "bfloat16", exact_dtype=True)


def test_every_kind_of_input():
    exact = normal(20, 30)
    actual = exact.half()
    expected = compare(exact, actual)
    assert compare(exact.numpy(), actual.numpy()) == expected
    assert compare(exact.tolist(), actual.T.contiguous().T) == expected
    assert compare(exact.clone().requires_grad_(), torch.stack([actual] * 2, -1)[..., 1]) == expected
    assert compare(exact.to_sparse(), actual) == expected
    assert compare(torch._efficientzerotensor(3), torch.zeros(3))
    assert compare(0.1, torch.tensor(0.1))
    assert "at []" in compare(0.2, torch.tensor(0.1)).message
    assert compare(torch.empty(0, 3), torch.empty(0, 3), "bfloat8_b").atol is None
    assert compare(torch.empty(0).long(), torch.empty(0).int())
    assert compare(torch.tensor([1 + 2j]).conj(), torch.tensor([1 - 2j]))
    assert not compare(torch.tensor([1 + 2j]), torch.tensor([1 - 2j]), inputs=[torch.tensor([1j])])
    assert not compare(torch.tensor([1 + 0j]), torch.tensor([1.0]))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"dtype": "bf16oat"}, "unknown dtype"),
        ({"rounding": "hots"}, "did you mean 'host'"),
        ({"pcc": 99}, "from -1 to 1"),
        ({"pcc": "0.99"}, "from -1 to 1"),
        ({"atol": NAN}, "atol must be"),
        ({"rtol": -1}, "rtol must be"),
        ({"scale": torch.ones(3)}, "doesn't broadcast"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises(InputError, match=complaint):
        compare(torch.ones(2), torch.ones(2), **options)


def test_assert_close_takes_the_result_first():
    exact = normal(16)
    assert_close(exact.bfloat16(), exact)
    with pytest.raises(AssertionError, match="16 of 16 elements"):
        assert_close(exact.bfloat16() * 2, exact)


def test_equal_integers_have_their_figures():
    varied = compare(torch.arange(9), torch.arange(9).int(), pcc=1)
    assert (varied.passed, varied.pcc, varied.atol, varied.ulp, varied.limited) == (True, 1, 0, 0, False)
    assert compare(torch.ones(9).long(), torch.ones(9).long()).pcc is None


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_result_may_fall_on_either_side_of_the_overflow_edge(dtype):
    info = torch.finfo(dtype)
    for sign in (1, -1):
        near, far = (sign * info.max * (1 + ulps * info.eps / 2) for ulps in (1, 9))
        exact = torch.tensor([near, sign * info.max, 1.0], dtype=torch.float64)
        crossed = torch.tensor([sign * info.max, sign * INF, 1.0]).to(dtype)
        assert compare(exact, crossed)
        assert not compare(exact, crossed, budget=EXACT)
        assert not compare(exact, -crossed)
        assert not compare(torch.tensor(far, dtype=torch.float64), crossed[0])
        assert not compare(torch.tensor(sign * INF, dtype=torch.float64), crossed[0])
        assert not compare(exact[1] * 0.9, crossed[1])


def test_a_wrong_infinity_is_never_stored_beside_good_figures():
    exact = normal(64, 64)
    result = compare(exact, with_four_nan(exact).float())
    assert (result.pcc, result.atol, result.rtol, result.ulp) == (0, INF, INF, INF)
    assert result.failure == Failure("non_finite", "non_finite", "judging", None, 4096, 0, 4, 0.0)


def test_a_failure_is_a_record():
    exact = torch.ones(100, dtype=torch.float64)
    off = exact.bfloat16().index_fill(0, torch.tensor([5, 6]), 1 + 9 * 2**-7)
    assert compare(exact, off).failure == Failure("inaccurate", "worst", "judging", None, 100, 2, 0, 9.0)
    assert compare(exact, off).message.endswith("(off by 9 ULP, limit 2 ULP)")
    assert compare(exact, off, scale=2.0**17).message.endswith("(off by 9 ULP, limit 4 ULP)")
    assert compare(exact, off * 0).failure.symptom == "all_zero"
    assert compare(exact, off[1:]).failure.symptom == "wrong_shape"
    assert compare(exact, off, "float16").failure.symptom == "wrong_dtype"
    assert compare(exact, exact.float()).failure is None
