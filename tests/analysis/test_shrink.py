import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsweep import query
from opsweep.analysis.failures import find_failures
from opsweep.analysis.issue import write_issue
from opsweep.analysis.shrink import shrink
from opsweep.analysis.shrink.shrinker import _axis_values
from opsweep.analysis.shrink.simpler import Simplifier
from opsweep.analysis.triage import triage_store
from opsweep.errors import InputError
from opsweep.isolation import call
from opsweep.model import Selection
from opsweep.values import plain

MODULE = """
import ctypes, math, os, random, time

TIMEOUT = 60
parameters = {{
    "xl": {{"shape": [[6, 12, 200, 150]], "dtype": ["bfloat8_b"], "mode": ["odd"], "cores": [56]}},
    "small": {{"shape": [[1]], "dtype": ["bfloat16", "float32"], "mode": [None], "cores": [1]}},
}}

def invalidate_vector(vector):
    return {invalid}, "not allowed"

def run(shape, dtype, mode, cores):
    {body}
    return True, ""
"""


def plant(lab, body, invalid="False", **asked):
    lab.project.sweep("bug", MODULE.format(body=body, invalid=invalid))
    lab.run("bug", **asked)
    return find_failures(lab.store, Selection(suites=("xl",)), "shrink")[0]


def shrunk(lab, failure, **options):
    return shrink(lab.store, lab.template, lab.folder, failure, **options)


PLAIN = {"shape": [1], "dtype": "float32", "mode": None, "cores": 1}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("assert shape[-1] < 100, f'{shape} is too wide'", {"shape": [100]}),
        ("assert len(shape) < 3 or shape[-2] <= 33 or mode is None", {"shape": [1, 34, 1], "mode": "odd"}),
        ("assert dtype == 'float32' or cores < 9", {"dtype": "bfloat16", "cores": 9}),
        ("if shape[-1] > 32 and shape[-1] % 32: ctypes.string_at(0)", {"shape": [33]}),
        # The smaller ones fail too, but in another way.
        ("assert shape[-1] > 20, 'narrow'; assert mode is None, 'mode'", {"shape": [21], "mode": "odd"}),
    ],
)
def test_the_simplest_vector_that_fails_alike(lab, body, expected):
    found = shrunk(lab, plant(lab, body))
    assert (plain(found.result.params), found.stopped) == (PLAIN | expected, "minimal")


def test_a_hang_shrinks(lab):
    failure = plant(lab, "if dtype == 'bfloat8_b' and shape[-1] > 1: time.sleep(600)", timeout=0.5)
    found = shrunk(lab, failure)
    assert (found.result.kind, plain(found.result.params)["dtype"]) == ("timeout", "bfloat8_b")
    assert len(plain(found.result.params)["shape"]) == 1


def test_invalid_vectors_are_never_the_answer(lab):
    failure = plant(lab, "assert cores == 1", invalid="vector['shape'][-1] % 2 or len(vector['shape']) < 2")
    assert plain(shrunk(lab, failure).result.params)["shape"] == [1, 2]


def test_a_budget_stops_it_and_says_so(lab):
    failure = plant(lab, "assert shape[-1] < 100")
    by_tries, by_time = shrunk(lab, failure, tries=6), shrunk(lab, failure, seconds=1e-9)
    assert (by_tries.stopped, by_tries.tries, plain(by_tries.result.params)["shape"]) == ("tries", 6, [150])
    assert (by_time.stopped, by_time.result.vector_id) == ("time", failure.vector_id)


@pytest.mark.parametrize(
    ("body", "said"), [("pass", "now passes"), ("1 / 0", 'now fails with "division by zero')]
)
def test_a_module_that_has_changed(lab, body, said):
    failure = plant(lab, "assert cores == 1")
    lab.project.sweep("bug", MODULE.format(body=body, invalid="False"))
    with pytest.raises(InputError, match=f"(?s){said}.*module bug or its op has changed"):
        shrunk(lab, failure)


def test_the_result_can_be_run_and_handed_over_and_disturbs_nothing(lab):
    project = lab.project
    plant(lab, "return shape[-1] < 100 or random.random() != random.Random(7).random(), 'wrong'", data_seed=7)

    def overview():
        everything = Selection()
        return query.counts(lab.store, everything), lab.store.runs(), triage_store(lab.store, everything)

    before = overview()
    found = project.json("shrink")
    assert (found["params"], found["data_seed"]) == (PLAIN | {"shape": [100]}, 7)
    assert overview() == before
    project("repro", "--vector-id", found["vector_id"][:8], "-o", "test_bug.py")
    assert "[100]" in (project.root / "test_bug.py").read_text()
    project.pytest("test_bug.py", status=1)
    project("run", "--vector-id", found["vector_id"], status=1)
    assert len(project.json("query", "detail", "--vector-id", found["vector_id"])) == 1
    assert "nothing to shrink" in project.error("shrink", "--suite-name", "small")


def test_in_a_bug_report_users_text_stays_text(lab):
    text = "```\\n# owned <img src=x> @team [a](http://x.example)"
    smallest = shrunk(lab, plant(lab, f"if cores > 1: raise ValueError('{text[5:]}\\n{text}')")).result
    (stored,) = query.results(lab.store, Selection(vector_ids=(smallest.vector_id,)))
    title, *rest = write_issue(lab.store, lab.template, lab.folder, stored, "'````'").splitlines()
    assert title.startswith(
        '# bug throws "# owned \\<img src=x\\> @<!-- -->team [a\\](http:<!-- -->//x.example)"'
    )
    assert rest[rest.index("```") - 2] == "````text"
    assert rest[-3:] == ["`````python", "'````'", "`````"]


def minimal(params, fails, simplifier=None):
    simplifier = simplifier or Simplifier({})
    while simpler := next(filter(fails, simplifier.candidates(params)), None):
        params = simpler
    return params


def test_sizes_that_must_agree_move_together():
    def fails(v):
        a, b = (each["$tuple"] for each in v["spec"]["shapes"])
        return len(a) == len(b) == 2 and a[1] == b[0] > 40 and a[0] > 2

    spec = {"shapes": [{"$tuple": [256, 256]}, {"$tuple": [256, 256]}], "stride": [2, 2]}
    assert json.dumps(minimal({"spec": spec}, fails)) == json.dumps(
        {"spec": {"shapes": [{"$tuple": [3, 41]}, {"$tuple": [41, 1]}], "stride": [2, 2]}}
    )


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=5), st.integers(1, 5000))
def test_a_threshold_on_the_last_dimension_is_found_exactly(shape, least):
    least = min(least, shape[-1])
    assert minimal({"shape": shape}, lambda v: v["shape"][-1] >= least) == {"shape": [least]}


def test_the_whole_numbers_that_inputs_names_are_sizes_and_no_others(lab):
    lab.project.sweep(
        "sized",
        """
        parameters = {"nightly": {"M": [33], "K": [4096], "lengths": [[70, 9]], "groups": [8]}}
        def inputs(M, K, lengths): ...
        def reference(a, groups): ...
        def kernel(a, groups): ...
        """,
    )
    simplifier = Simplifier(*call(lab.template, _axis_values, lab.folder, "sized", timeout=300))
    params = {"M": 33, "K": 4096, "lengths": [70, 9], "groups": 8}
    smallest = minimal(params, lambda v: v["K"] > 100, simplifier)
    assert smallest == {"M": 1, "K": 101, "lengths": [1, 1], "groups": 8}


def test_a_try_that_fails_for_the_tries_before_it_is_not_the_smallest_case(lab):
    body = """size = math.prod(shape)
    if size >= 100 or (size >= 10 and hasattr(math, "spoilt")):
        math.spoilt = True
        raise ValueError("too large")"""
    shrunk = shrink(lab.store, lab.template, lab.folder, plant(lab, body))
    assert math.prod(plain(shrunk.result.params)["shape"]) >= 100


def test_a_bug_report_has_the_rule_that_trials_find(lab):
    failure = plant(lab, "assert cores < 9")
    titles = [
        write_issue(lab.store, lab.template, lab.folder, failure, "", trials=each).splitlines()[0]
        for each in (False, True)
    ]
    assert " when " not in titles[0] and "when cores is at least 9" in titles[1]
