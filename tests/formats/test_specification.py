"""The compiled floor and ULP against the plain torch that specifies them."""

import ast
import math
import sys

import numpy as np
import pytest
import torch

from opsweep.comparison import elementwise_errors
from opsweep.formats import FORMATS, ROUNDINGS, loses_nan, plain_rounding, quantize

SHAPES = [(), (0,), (3, 0), (1,), (300, 1), (40, 7), (64, 32), (2, 20, 33), (2, 1040), (2, 2500)]
every_rounding = pytest.mark.parametrize("rounding", ROUNDINGS)
every_format = pytest.mark.parametrize("form", FORMATS.values(), ids=str)


def references(form, shape, random):
    """Values at each end of the format's range and between, as drawn, on ties and beside them."""
    limits = [form.tiny * each for each in (1, form.eps, form.eps / 2, 1 - form.eps / 2, 1 - form.eps / 4)]
    limits += [form.max * (1 + form.eps * each) for each in (0, 0.125, 0.25, 0.5, 1)]
    specials = [0, math.inf, math.nan, 5e-324, 1e-40, 2.0**127, 2.0**128, sys.float_info.max, *limits]
    for exponent in (form.min_exponent - 3, form.min_exponent + 3, 0, form.max_exponent):
        for special_share in (0, 0.02, 0.5):
            bits = random.integers(1, form.precision + 4, shape)
            ties = np.floor(random.uniform(1, 2, shape) * 2.0**bits) / 2.0**bits
            nudges = random.choice([0, 0, 2.0**-23, -(2.0**-23), 2.0**-40, -(2.0**-40), 0.01], shape)
            with np.errstate(over="ignore"):
                sizes = np.ldexp(ties + nudges, exponent - random.integers(0, 9, shape))
            sizes = np.where(random.random(shape) < special_share, random.choice(specials, shape), sizes)
            yield torch.tensor(np.copysign(sizes, random.normal(size=shape)))


@every_rounding
@every_format
def test_the_compiled_floor_and_ulp_are_the_specified_ones(form, rounding):
    random, specified = np.random.default_rng(0), plain_rounding(form, rounding)
    for shape in SHAPES:
        for expected in references(form, shape, random):
            floor, ulp = specified(expected)
            compiled = elementwise_errors(expected, expected, form, rounding)
            np.testing.assert_array_equal(compiled.floor, floor.numpy(), strict=True)
            np.testing.assert_array_equal(compiled.step, ulp.numpy(), strict=True)
            if form.is_float:
                singles = expected.float()
                stored = quantize(singles, form, rounding).double()
                np.testing.assert_array_equal(stored, specified(singles.double())[0])


@every_rounding
@every_format
def test_a_repro_can_print_the_specification(form, rounding):
    specified = plain_rounding(form, rounding)
    assert getattr(sys.modules[specified.func.__module__], specified.func.__name__) is specified.func
    assert not specified.args
    for value in specified.keywords.values():
        assert isinstance(value, torch.dtype) or ast.literal_eval(repr(value)) == value


@every_rounding
@every_format
def test_a_rounding_says_whether_it_loses_nan(form, rounding):
    floor, _ = plain_rounding(form, rounding)(torch.tensor(math.nan, dtype=torch.float64))
    assert loses_nan(form, rounding) == floor.isinf().item()
