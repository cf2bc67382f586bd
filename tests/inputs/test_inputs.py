import math
import random
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opsweep import excluding, log_uniform, nonzero, normal, quantize, scalar, shapes, special
from opsweep.errors import InputError, Unsupported
from opsweep.formats import FORMATS
from opsweep.inputs import parse_range, resolve_scalar
from opsweep.inputs.draw import draw
from opsweep.values import Where, dumps, loads

RANGES = [
    normal(1, 2.5),
    log_uniform(1e-30, 1e3, signed=True),
    excluding(-9, 9, band=(-0.5, 2)),
    nonzero(-3, 3),
    nonzero(normal()),
    special(),
    special(nonzero(excluding(-9, 9)), values=[0, -0.0, math.inf, -math.inf], share=0.5),
]


def drawn(value, dtype="float32", shape=(100, 200)):
    torch.manual_seed(1)
    return draw(shape, parse_range(value), FORMATS[dtype])


def test_shapes_are_the_whole_grid_with_both_ends():
    assert shapes([1, 32], [2, 100], [1, 32]) == [[1, 32], [1, 64], [1, 96], [2, 32], [2, 64], [2, 96]]


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 99), st.integers(1, 32)), max_size=4),
    st.integers(1, 30),
)
def test_sampled_shapes_differ_and_lie_on_the_grid(dims, samples):
    start, end, step = [d[0] for d in dims], [d[0] + d[1] for d in dims], [d[2] for d in dims]
    found = shapes(start, end, step, samples)
    assert (
        len(set(map(tuple, found))) == len(found) == min(samples, math.prod(d[1] // d[2] + 1 for d in dims))
    )
    for shape in found:
        assert all(size in range(a, b + 1, c) for size, a, b, c in zip(shape, start, end, step, strict=True))


def test_a_sample_is_the_same_anywhere_and_needs_no_heavy_library():
    code = (
        "import sys, opsweep, opsweep.trial as trial; "
        "trial.check_axes({'op': ['gelu'], 'shape': [[2]], 'range': [opsweep.special()], "
        "'bfp8_pack_precise': [True]}); "
        "print(opsweep.shapes([1, 1], [256, 256], samples=3), {'torch', 'numpy', 'numba'} & set(sys.modules))"
    )
    state = random.getstate()
    here = shapes([1, 1], [256, 256], samples=3)
    assert random.getstate() == state
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{here} set()\n"
    assert here != shapes([1, 1], [256, 256], samples=3, seed=1)


@pytest.mark.parametrize("value", RANGES)
def test_a_range_survives_the_store_and_can_be_typed(value):
    assert parse_range(loads(dumps(value))).value == value
    assert Where([f"range={value.replace(' ', '')}"]).matches(dumps({"range": value}))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: shapes([1], [2, 2]), "one rank"),
        (lambda: shapes([4], [2]), "can't get from"),
        (lambda: shapes([1] * 4, [999] * 4), "pass samples"),
        (lambda: shapes([1], [9], samples=0), "samples"),
        (lambda: shapes("32", [64]), "list of sizes"),
        (lambda: normal(0, 0), "above zero"),
        (lambda: log_uniform(-1, 1), "signed=True"),
        (lambda: excluding(-1, 1, band=(-2, 2)), "leaves nothing"),
        (lambda: nonzero(0, 0), "more than zero"),
        (lambda: nonzero(special()), "outermost"),
        (lambda: scalar(0.2, 0.8, integer=True), "no whole number"),
        (lambda: parse_range((3, 1)), "from low to high"),
        (lambda: parse_range((0, math.inf)), "finite"),
        (lambda: parse_range(100), "pair"),
        (lambda: parse_range("nromal(0, 1)"), "did you mean 'normal'"),
        (lambda: parse_range("normal(0, 1, 2)"), "can't read"),
        (lambda: parse_range("__import__('os').getpid()"), "more than numbers"),
        (lambda: parse_range("(" * 1000), "can't read"),
        (lambda: parse_range("-" * 1900 + "1"), "can't read|pair"),
        (lambda: parse_range("1" * 10**6), "longer than"),
    ],
)
def test_bad_arguments_name_their_cause(make, words):
    with pytest.raises(InputError, match=words):
        make()


def test_distributions():
    values = drawn(normal(5, 2))
    assert (values.mean(), values.std()) == pytest.approx((5, 2), abs=0.05)
    values = drawn(log_uniform(1e-8, 1e8, signed=True))
    assert ((values < 0).float().mean(), (values.abs() < 1e-4).float().mean()) == pytest.approx(
        (0.5, 0.25), abs=0.02
    )
    values = drawn(excluding(-2, 4, band=(-1, 1)))
    assert values.min() >= -2 and values.max() <= 4 and values.abs().min() >= 1
    assert (values < 0).float().mean() == pytest.approx(0.25, abs=0.02)
    values = drawn((-3e38, 3e38))
    assert values.isfinite().all() and values.min() < -2.9e38


@pytest.mark.parametrize(
    ("inner", "dtype"),
    [((-3, 3), "bfloat8_b"), ((-3, 3), "bfloat4_b"), ((-1e-6, 1e-6), "float16"), ((-2, 2), "int32")],
)
def test_nonzero_holds_after_storing(inner, dtype):
    assert (quantize(drawn(inner, dtype), dtype) == 0).any()
    assert (quantize(drawn(nonzero(inner), dtype), dtype) != 0).all()


def test_a_range_that_the_dtype_lacks_is_unsupported():
    with pytest.raises(Unsupported, match="stored as zero"):
        drawn(nonzero(0, 1e-9), "float16", [4])
    with pytest.raises(Unsupported, match="no value"):
        drawn((-9, -1), "uint8")


def test_every_special_value_appears_even_in_a_small_tensor():
    values = drawn(special(2, 3), "float16", [16]).tolist()
    assert {0, 1, -1, math.inf, -math.inf, 65504, 2**-14, 2**-15} <= set(values)
    assert any(map(math.isnan, values))
    assert (drawn(special(2, 3, values=[0], share=0.25)) == 0).float().mean() == 0.25
    assert {-128, 127} <= set(drawn(special(2, 3), "int8", [8]).tolist())


def test_integers_stay_inside_their_dtype_and_outside_the_band():
    assert drawn((-100, 100), "uint8").aminmax() == (0, 99)
    assert drawn(excluding(-5, 5, band=(-0.5, 0.5)), "int32").abs().min() == 1


@given(st.integers(0, 2**31), st.integers(-100, 100), st.integers(1, 100))
def test_a_scalar_follows_from_the_seed_and_fits_bfloat16(seed, low, span):
    value = resolve_scalar(scalar(low, low + span), "alpha", seed)
    assert low <= value <= low + span
    assert (
        value
        == torch.tensor(value).bfloat16().item()
        == resolve_scalar(scalar(low, low + span), "alpha", seed)
    )


def test_whole_scalars_reach_both_ends():
    assert {resolve_scalar(scalar(1, 3, integer=True), "k", seed) for seed in range(50)} == {1, 2, 3}
