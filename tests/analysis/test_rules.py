"""Rules are planted in made-up results, and triage must find them again."""

import math
import random

import numpy as np
import pytest
from analysis.planted import failing_where, grid, result

from opsweep.analysis.triage import triage
from opsweep.analysis.triage.search import find_rule
from opsweep.analysis.triage.table import Table

AXES = {
    "shape": [
        [7], [64], [32, 32], [20, 48], [64, 100], [1, 16], [3, 32, 64], [2, 33, 96], [4, 128, 17],
        [5, 16, 256], [1, 1, 32, 32], [3, 2, 192, 32], [2, 3, 50, 80], [6, 12, 256, 255],
    ],
    "dtype": ["float32", "bfloat16", "bfloat8_b"],
    "input_b_dtype": ["bfloat16", "bfloat8_b"],
    "layout": ["tile", "row_major"],
    "round_mode": [None, "floor", "trunc"],
    "range": [(-100, 100), (1, 3), (-1, 1)],
    "stride": [1, 2, 3, 4, 8],
}  # fmt: skip
GRID = grid(**AXES)
DERIVED = [
    ("shape", lambda v: len(v["shape"]) >= 3),
    ("shape", lambda v: len(v["shape"]) == 2),
    ("shape", lambda v: math.prod(v["shape"]) > 5000),
    ("shape", lambda v: v["shape"][-1] % 16 != 0),
    ("shape", lambda v: v["shape"][-1] % 32 == 0),
    ("shape", lambda v: v["shape"][-1] > 64),
    ("shape", lambda v: [1, *v["shape"]][-2] % 32 != 0),
    ("range", lambda v: v["range"][0] <= 0),
    ("dtype", lambda v: v["dtype"] != v["input_b_dtype"]),
    ("stride", lambda v: v["stride"] > 2),
]
FORMS = [
    (1, lambda a: a),
    (2, lambda a, b: a and b),
    (2, lambda a, b: a or b),
    (3, lambda a, b, c: a and b and c),
    (3, lambda a, b, c: a or b or c),
    (3, lambda a, b, c: (a and b) or c),
    (3, lambda a, b, c: a and (b or c)),
]


def random_rule(rng):
    count, form = rng.choice(FORMS)
    conditions = {}
    while len(conditions) < count:
        if rng.random() < 0.4:
            axis, condition = rng.choice(DERIVED)
        else:
            axis = rng.choice(list(AXES)[1:])
            values = rng.sample(AXES[axis], rng.randrange(1, len(AXES[axis])))
            condition = lambda v, axis=axis, values=values: v[axis] in values  # noqa: E731
        conditions.setdefault(axis, condition)
    return lambda v: form(*(each(v) for each in conditions.values()))


@pytest.fixture(scope="module")
def everything():
    return Table([result(each) for each in GRID])


@pytest.mark.parametrize(
    ("size", "flaky", "rules"),
    [(len(GRID), 0, 60), (300, 0, 100), (1000, 0.02, 60)],
    ids=["whole", "sampled", "flaky"],
)
def test_random_rules_are_recovered_exactly(everything, size, flaky, rules):
    """Exactly: as short as the planted rule, and equal to it on every vector, also those that never ran."""
    recovered = 0
    for seed in range(rules):
        rng = random.Random(seed)
        truth = np.array(list(map(random_rule(rng), GRID)))
        ran = np.array(rng.sample(range(len(GRID)), size))
        failed = truth[ran] | np.array([rng.random() < flaky for _ in ran])
        found = find_rule(everything, ran[failed], ran[~failed])
        if found and len(found.conditions) <= 3:
            recovered += (found.covers(everything, np.arange(len(GRID))) == truth).all()
    assert recovered >= 0.95 * rules


@pytest.mark.parametrize(("size", "failures"), [(100, 3), (200, 60), (2000, 40)])
def test_chance_earns_no_rule(size, failures):
    for seed in range(5):
        vectors = random.Random(seed).sample(GRID, size)
        (group,) = triage(
            result(v, "mismatch" if at < failures else None) for at, v in enumerate(vectors)
        ).groups
        assert (group.rule, group.params, group.precision, group.count) == (None, (), None, failures)
        assert group.title == "op is sometimes inaccurate"


@pytest.mark.parametrize(
    ("rule", "text", "params"),
    [
        (lambda v: v["round_mode"], "round_mode is floor or trunc", ["round_mode"]),
        (lambda v: v["stride"] > 2, "stride is at least 3", ["stride"]),
        (lambda v: len(v["shape"]) == 2, "the rank is 2", ["shape"]),
        (lambda v: math.prod(v["shape"]) > 10_000, "the element count is at least 20,480", ["shape"]),
        (
            lambda v: v["range"][0] < 0 and v["layout"] == "tile",
            "layout is tile and range holds zero",
            ["layout", "range"],
        ),
        (lambda v: v["dtype"] != v["input_b_dtype"], "the dtypes are mixed", ["dtype", "input_b_dtype"]),
        (
            lambda v: "bfloat8_b" in (v["dtype"], v["input_b_dtype"]),
            "dtype or input_b_dtype is bfloat8_b",
            ["dtype", "input_b_dtype"],
        ),
        (
            lambda v: v["dtype"] == "bfloat8_b" and v["shape"][-1] % 16,
            "dtype is bfloat8_b and the last dimension is not a multiple of 16",
            ["dtype", "shape"],
        ),
        (
            lambda v: v["layout"] == "tile" and (v["stride"] == 3 or v["dtype"] == "float32"),
            "layout is tile and (dtype is float32 or stride is 3)",
            ["dtype", "stride", "layout"],
        ),
        (lambda v: v["shape"][-1] % 64, "the last dimension is not a multiple of 64", ["shape"]),
    ],
)
def test_a_rule_reads_well_and_names_its_axes(rule, text, params):
    (group,) = triage(failing_where(GRID[::7], rule)).groups
    assert (group.rule, sorted(group.params), group.precision, group.recall) == (text, sorted(params), 1, 1)


def test_a_range_that_holds_zero():
    ranges = [
        (-3, 3),
        (0, 5),
        (-9, 0),
        (1, 3),
        (-4, -2),
        "nonzero(-3, 3)",
        "excluding(-9, 9)",
        "normal(0, 1)",
    ]
    fails = {(-3, 3), (0, 5), (-9, 0), "normal(0, 1)"}
    (group,) = triage(failing_where(grid(range=ranges, n=range(4)), lambda v: v["range"] in fails)).groups
    assert group.rule == "range holds zero"


def test_bugs_with_one_message_are_apart_unless_their_rules_have_something_in_common():
    def rule(v):
        tiled = v["layout"] == "tile"
        first, second = v["dtype"] == "float32" and v["stride"] == 8, tiled and v["round_mode"] == "floor"
        return first or second or (not tiled and len(v["shape"]) == 1 and v["input_b_dtype"] == "bfloat16")

    groups = triage(failing_where(GRID, rule)).groups
    assert [(each.precision, each.recall, len(each.branches)) for each in groups] == [(1, 1, 2), (1, 1, 0)]
    assert groups[1].rule == "dtype is float32 and stride is 8"
    assert sum(each.count for each in groups) == sum(map(bool, map(rule, GRID)))


def test_a_rare_bug_is_not_lost_beside_a_common_one():
    vectors = grid(a=range(10), b=list("abcdefghij"), c=list("klmnopqrst"), d=range(30))
    groups = triage(failing_where(vectors, lambda v: v["a"] >= 5 or (v["b"], v["c"]) == ("c", "m"))).groups
    assert [each.rule for each in groups] == ["a is at least 5", "b is c and c is m"]


RANGES = [
    *((-3, 3), (0, 1), (-120, 120), (-6, -2), (70, 90), "normal(0, 1)", "normal(1000, 1)", "normal(50, 0.1)"),
    *("special(-3, 3, values=[inf])", "special(-3, 3, values=[nan])", "special(-3, 3, values=[0, 1])"),
    *((2**31, 2**32 - 1), (0, 2**32 - 1), (0, 2**31 - 1)),
]
PAIRS = grid(
    input_a_shape=[[2, 8, 32], [1, 8, 32], [2, 1, 32], [2, 8, 1], [8, 32]],
    input_b_shape=[[2, 8, 32], [2, 1, 32], [2, 8, 1], [32]],
    n="abc",
)
PRODUCTS = [
    {"input_a_shape": [v["m"], v["k"]], "input_b_shape": [v["k"], v["n"]]}
    for v in grid(m=[7, 32, 64], k=[20, 32, 48, 64, 100], n=[9, 32, 96])
]
NAMED = grid(Lq=[1, 16, 33, 64], Lk=[1, 16, 33, 64], causal=[False, True])


@pytest.mark.parametrize(
    ("vectors", "rule", "text"),
    [
        (RANGES, lambda r: "inf" in r or "nan" in r, "range has infinities or NaN"),
        (RANGES, lambda r: r[1] == 2**32 - 1, "range has values with the top bit set"),
        (RANGES, lambda r: r in RANGES[6:8], "the mean of range is at least 500 times its spread"),
        (
            PAIRS,
            lambda v: v["input_b_shape"][-1] < v["input_a_shape"][-1],
            "input_b_shape is broadcast along the last dimension",
        ),
        (PRODUCTS, lambda v: v["input_b_shape"][0] % 32, "K is not a multiple of 32"),
        (NAMED, lambda v: v["causal"] and v["Lq"] != v["Lk"], "causal is True and Lq differs from Lk"),
    ],
)
def test_a_rule_names_the_idea(vectors, rule, text):
    if vectors is RANGES:
        results = failing_where(grid(range=RANGES, n="abc"), lambda v: rule(v["range"]))
    else:
        results = failing_where(vectors, rule)
    (group,) = triage(results).groups
    assert (group.rule, group.precision, group.recall, group.confirmed) == (text, 1, 1, False)


def test_a_rule_that_only_fits_names_its_rivals():
    vectors = grid(shape=[[32, 32], [64, 96], [7, 20], [33, 100]], n="abc")
    (group,) = triage(failing_where(vectors, lambda v: v["shape"][-1] % 32)).groups
    assert group.evidence.startswith("only fits the record")
    assert {f"the {which} dimension is not a multiple of 16" for which in ("last", "next-to-last")} <= {
        group.rule,
        *group.rivals,
    }
    (group,) = triage(failing_where(grid(K=[3, 70, 1000, 4097], n="abc"), lambda v: v["K"] > 512)).groups
    assert (group.rule, group.rivals[0]) == ("K is at least 1,000", "K is at least 71")


def test_one_failure_gets_no_rule():
    (group,) = triage(failing_where(grid(mode="abc"), lambda v: v["mode"] == "a")).groups
    assert (group.rule, group.evidence) == (None, "one failure gives no rule")


def test_a_rule_that_only_narrows_it_down_says_sometimes():
    rng = random.Random(0)
    (group,) = triage(
        failing_where(GRID[::5], lambda v: v["dtype"] == "float32" and rng.random() < 0.3)
    ).groups
    assert group.title == "op is sometimes inaccurate when dtype is float32"
    assert (group.precision, group.recall) == (pytest.approx(0.3, abs=0.06), 1)


def test_overlapping_random_bugs_each_get_an_exact_rule():
    """The first bug that a vector meets hides the others."""
    kinds = [("exception", "E: one"), ("crash", "the worker died"), ("mismatch", "0.5")]
    groups = []
    for seed in range(25):
        rng = random.Random(seed)
        bugs = []
        while len(bugs) < len(kinds):
            rule = random_rule(rng)
            bugs += [rule] * (sum(map(bool, map(rule, GRID[::11]))) < len(GRID) / 33)
        hit = [next((k for bug, k in zip(bugs, kinds, strict=True) if bug(v)), ()) for v in GRID[::11]]
        found = triage(result(v, *kind) for v, kind in zip(GRID[::11], hit, strict=True)).groups
        assert len(found) == len(set(hit) - {()})
        groups += found
    exact = [each for each in groups if each.precision == each.recall == 1 and len(each.params) <= 4]
    assert len(exact) >= 0.95 * len(groups)


@pytest.mark.parametrize(
    ("values", "failing", "rule"),
    [
        ([None, (8, 8)], [(8, 8)], "grid is (8, 8)"),
        ([None, (8, 8), (4, 2), (1, 1), (2, 7)], [(8, 8), (4, 2), (1, 1), (2, 7)], "grid is not None"),
        ([None, "auto", 4, (8, 8)], [None], "grid is None"),
    ],
)
def test_an_axis_with_values_of_several_kinds_is_never_unset(values, failing, rule):
    vectors = grid(grid=values, dtype=AXES["dtype"], layout=AXES["layout"])
    (group,) = triage(failing_where(vectors, lambda v: v["grid"] in failing)).groups
    assert group.rule == rule
