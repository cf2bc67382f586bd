from itertools import combinations, product
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsweep.errors import InputError
from opsweep.generation.covering_array import covering_rows
from opsweep.generation.thinning import sample_rows, shuffled_rows

axes = st.lists(st.integers(1, 4), min_size=1, max_size=5)


def covered(rows, strength):
    return {combination for row in rows for combination in combinations(enumerate(row), strength)}


def some_rows(sizes, share, seed):
    random = Random(seed)
    return {row for row in product(*map(range, sizes)) if random.random() < share}


@given(axes, st.integers())
def test_shuffling_gives_each_row_once(sizes, seed):
    assert sorted(shuffled_rows(sizes, Random(seed))) == list(product(*map(range, sizes)))


@given(axes, st.integers(1, 30), st.floats(0, 1), st.integers())
def test_a_sample_is_as_large_as_the_valid_rows_allow(sizes, count, share, seed):
    valid = some_rows(sizes, share, seed)
    rows = sample_rows(sizes, count, valid.__contains__, Random(seed))
    assert len(set(rows)) == len(rows) == min(count, len(valid)) and valid.issuperset(rows)


@given(axes, st.integers(1, 4), st.sampled_from([0.02, 0.3, 0.9, 1]), st.integers())
def test_a_covering_array_has_every_combination_that_a_valid_row_has(sizes, strength, share, seed):
    valid = some_rows(sizes, share, seed)
    rows, unproven = covering_rows(sizes, strength, valid.__contains__, Random(seed))
    strength = min(strength, len(sizes))
    assert valid.issuperset(rows) and not unproven
    assert covered(rows, strength) == covered(valid, strength)


@pytest.mark.parametrize(
    ("sizes", "strength", "most"), [([3] * 4, 2, 11), ([10] * 12, 2, 200), ([2] * 10, 3, 20)]
)
def test_covering_arrays_are_small(sizes, strength, most):
    assert len(covering_rows(sizes, strength, lambda _: True, Random(0))[0]) <= most


def test_a_huge_constrained_suite_is_covered_and_says_what_it_gave_up_on():
    rows, unproven = covering_rows([6] * 12, 2, lambda row: row[0] != row[1], Random(0))
    assert len(covered(rows, 2)) == 66 * 36 - 6 and unproven == 6


def test_too_many_combinations_are_refused():
    with pytest.raises(InputError, match="--sample"):
        covering_rows([1000] * 4, 3, lambda _: True, Random(0))
