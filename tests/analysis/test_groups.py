"""Which failures go together, and what counts as evidence for their rule."""

import json
import random

import pytest
from analysis.planted import failing_where, grid, result
from msgspec.structs import replace

from opsweep.analysis.signature import signature
from opsweep.analysis.triage import triage, triage_store
from opsweep.errors import InputError
from opsweep.model import Failure, Run, Selection
from opsweep.store import open_store
from opsweep.values import dumps

VECTORS = grid(
    shape=[[32, 32], [5, 20], [2, 64, 7], [3, 16, 48]],
    dtype=["float32", "bfloat16", "bfloat8_b"],
    layout=["tile", "row_major"],
    mode=["a", "b", "c"],
)
FATAL = "RuntimeError: TT_FATAL @ {}: {}\ninfo:\n{}\nbacktrace:\n --- {}"


def rules(results):
    return {group.signature: group.rule for group in triage(results).groups}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("RuntimeError: bad pointer 0x7f3a9c00", "RuntimeError: bad pointer 0xdeadbeef"),
        ("ValueError: can't view [2, 64, 7] as (896,)", "ValueError: can't view [32] as (4, 8)"),
        ("MemoryError: tried 1.5 GiB on 3 cores", "MemoryError: tried 1,024 B on 64 cores"),
        ("OSError: no /tmp/a1b2/kernel_17.so here", "OSError: no /home/x/.cache/k.so here"),
        ("RuntimeError: block 32x64 of buffer_12", "RuntimeError: block 128x32x2 of buffer_7"),
        ("RuntimeError: cache 9f86d081884c7d65 is stale", "RuntimeError: cache 3a7bd3e2360a3d29 is stale"),
        (
            FATAL.format("/a/op.cpp:12", "ok", "Bad dim 3", "f"),
            FATAL.format("../b/op.cpp:99", "ok", "Bad dim -1", "g"),
        ),
    ],
)
def test_a_signature_ignores_addresses_sizes_and_paths(one, other):
    assert signature(result({}, "exception", one)) == signature(result({}, "exception", other))


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        ("exception", "TypeError: bad input", "ValueError: bad input"),
        ("exception", "RuntimeError: no int8 kernel", "RuntimeError: no int32 kernel"),
        ("exception", "RuntimeError: CUDA error 700", "RuntimeError: CUDA error 2"),
        (
            "exception",
            FATAL.format("/a.cpp:1", "ok", "Bad dim", "f"),
            FATAL.format("/a.cpp:1", "ok", "Bad grid", "f"),
        ),
        ("crash", "the worker died of SIGSEGV", "the worker died of SIGABRT"),
        ("mismatch", "shape is [1], expected [2]", "dtype is float32, expected bfloat16"),
        ("mismatch", "wrong sign, PCC: 0.3", "stale tile, PCC: 0.3"),
    ],
)
def test_a_signature_keeps_faults_apart(kind, one, other):
    assert signature(result({}, kind, one)) != signature(result({}, kind, other))


def test_bare_asserts_differ_by_their_source():
    traces = [f'  File "k.py", line 3, in run\n    assert {claim}\nAssertionError' for claim in ("a", "b")]
    assert len({signature(result({}, "exception", "AssertionError", trace=each)) for each in traces}) == 2


def test_figures_alone_mean_inaccurate():
    messages = [
        "0.93",
        "0.99, 0.97",
        "Max ATOL Delta: 4.6, Max RTOL Delta: inf, PCC: 0.0, PCC check failed",
        "",
    ]
    assert {signature(result({}, "mismatch", each)).text for each in messages} == {"inaccurate"}


def test_a_bug_that_another_hides_keeps_its_own_rule():
    def outcome(v):
        if v["layout"] == "row_major" and v["mode"] == "a":
            return result(v, "exception", "TypeError: no")
        if len(v["shape"]) == 3 and v["mode"] != "c":
            return result(v, "crash", "the worker died of SIGSEGV (Segmentation fault)")
        return result(v, "mismatch" if v["dtype"] == "bfloat8_b" else None)

    assert {group.title for group in triage(map(outcome, VECTORS)).groups} == {
        'op throws "no" when layout is row_major and mode is a',
        "op crashes (SIGSEGV) when mode is a or b, and the rank is 3",
        "op is inaccurate when dtype is bfloat8_b",
    }


@pytest.mark.parametrize("second", ["exception", "mismatch"])
def test_two_bugs_that_share_a_region_are_told_apart(second):
    def outcome(v):
        kind, message = ("exception", "E: one") if v["layout"] == "tile" else (second, "E: two")
        return result(v, kind if v["dtype"] == "bfloat8_b" else None, message)

    assert rules(map(outcome, VECTORS))["E: one"] == "dtype is bfloat8_b and layout is tile"


def test_zeros_within_an_inaccurate_region_are_one_fault():
    def outcome(v):
        message = "output is all zero, reference is not" if v["shape"][-1] < 16 else "0.9"
        return result(v, "mismatch" if v["dtype"] == "bfloat8_b" and v["shape"][-1] % 16 else None, message)

    (group,) = triage(map(outcome, VECTORS)).groups
    assert group.rule == "dtype is bfloat8_b and the last dimension is not a multiple of 16"
    assert len(group.symptoms) == 2


def test_nan_within_an_inaccurate_region_is_the_same_fault_and_elsewhere_another():
    def outcome(v, nan):
        if nan(v):
            return result(v, "mismatch", "wrong NaN or infinity in 3 of 9 elements")
        return result(v, "mismatch" if v["dtype"] == "bfloat16" else None, "0.9")

    (group,) = triage(
        outcome(v, lambda v: (v["dtype"], v["mode"]) == ("bfloat16", "a")) for v in VECTORS
    ).groups
    assert (group.rule, group.symptoms[1]) == (
        "dtype is bfloat16",
        "8: wrong NaN or infinity, when mode is a",
    )
    found = rules(outcome(v, lambda v: v["mode"] == "a" and v["layout"] == "tile") for v in VECTORS)
    assert found == {
        "inaccurate": "dtype is bfloat16",
        "wrong NaN or infinity": "layout is tile and mode is a",
    }


def test_known_failures_are_not_merged_into_a_new_fault():
    new = failing_where(VECTORS, lambda v: v["mode"] == "a" and v["dtype"] == "float32")
    known = [result(v | {"dtype": "float16"}, "mismatch", status="XFAIL") for v in VECTORS[1:3]]
    assert [(each.count, each.expected) for each in triage(new + known).groups] == [(8, 0), (2, 2)]


def test_xfail_is_a_failure_and_not_run_is_no_evidence():
    def outcome(v):
        if v["layout"] == "row_major" and v["dtype"] == "bfloat8_b":
            return result(v, "invalid")
        return (
            result(v, "mismatch", status="XFAIL") if v["dtype"] == "bfloat8_b" else result(v, status="XPASS")
        )

    found = triage(map(outcome, VECTORS))
    assert [(each.rule, each.count, each.expected) for each in found.groups] == [
        ("dtype is bfloat8_b", 12, 12)
    ]
    assert (found.failures, found.passes) == (12, 48)


def test_modules_share_a_group_only_if_they_share_the_rule():
    results = [
        *failing_where(VECTORS, lambda v: v["dtype"] == "bfloat8_b", module="x.exp"),
        *failing_where(VECTORS[:18], lambda v: v["dtype"] == "bfloat8_b", module="x.log"),
        *failing_where(VECTORS, lambda v: v["mode"] == "a" and v["layout"] == "tile", module="x.sin"),
        *failing_where(VECTORS, lambda v: False, module="x.abs"),
    ]
    assert [(each.title, each.modules, each.precision) for each in triage(results).groups] == [
        ("exp and log are inaccurate when dtype is bfloat8_b", ("x.exp", "x.log"), 1),
        ("sin is inaccurate when layout is tile and mode is a", ("x.sin",), 1),
    ]


def test_unrelated_ops_of_one_module_get_a_group_each():
    bugs = {
        "exp": lambda v: v["dtype"] == "float32" and v["mode"] == "a",
        "exp2": lambda v: v["dtype"] == "float32" and v["mode"] == "a",
        "log": lambda v: v["layout"] == "tile" and len(v["shape"]) == 3,
        "sin": lambda v: v["dtype"] == "bfloat16" and v["mode"] == "b",
        "cos": lambda v: False,
    }
    vectors = [{"op": op, **each} for op in bugs for each in VECTORS]
    assert [
        (each.rule, each.params) for each in triage(failing_where(vectors, lambda v: bugs[v["op"]](v))).groups
    ] == [
        ("op is log, and layout is tile and the rank is 3", ("op", "layout", "shape")),
        ("op is exp or exp2, and dtype is float32 and mode is a", ("op", "dtype", "mode")),
        ("op is sin, and dtype is bfloat16 and mode is b", ("op", "dtype", "mode")),
    ]


def ttnn(label, payload=None):
    return {"$value": [f"ttnn.{label}", "ttnn", payload or label]}


@pytest.mark.parametrize(
    ("rule", "text", "params"),
    [
        (
            lambda v: v["input_spec"]["input_shape"][-1] % 32,
            "the last dimension of input_spec.input_shape is not a multiple of 32",
            ("input_spec",),
        ),
        (
            lambda v: v["input_spec"]["X"] > 4 and "bfloat8_b" in str(v),
            "input_a_dtype is ttnn.bfloat8_b and input_spec.X is at least 6",
            ("input_a_dtype", "input_spec"),
        ),
        (lambda v: "SHARDED" in str(v), "input_memory_config is sharded", ("input_memory_config",)),
        (
            lambda v: v["config"]["$value"][2]["Config"]["per_core_M"] == 2,
            "config.per_core_M is 2",
            ("config",),
        ),
    ],
)
def test_the_values_of_tt_metal_modules_are_understood(rule, text, params):
    memories = ["DRAM", "L1", "L1_HEIGHT_SHARDED", "L1_WIDTH_SHARDED"]
    vectors = grid(
        input_spec=grid(
            input_shape=[[1, 32, 48], [64, 16], [2, 3, 32, 64], [7, 96], [9, 80]], X=[1, 2, 4, 6, 7, 8]
        ),
        input_a_dtype=[ttnn("bfloat16"), ttnn("bfloat8_b")],
        input_memory_config=[ttnn(f"{each}_MEMORY_CONFIG") for each in memories],
        config=[
            ttnn(f"Config({each})", {"Config": each}) for each in grid(per_core_M=[1, 2], per_core_N=[1, 2])
        ],
    )
    results = [
        replace(result({"n": at}, "mismatch" if rule(each) else None), params=json.dumps(each))
        for at, each in enumerate(vectors)
    ]
    (group,) = triage(results).groups
    assert (group.rule, group.params) == (text, params)


@pytest.mark.parametrize(
    ("fails", "reruns", "verdict"),
    [({0, 1, 2}, 3, "every seed"), ({1}, 3, "data-dependent"), ({1}, 1, "flaky"), ({0, 1, 2}, 2, "flaky")],
)
def test_repeats_tell_data_from_chance(fails, reruns, verdict):
    extra = dumps({"reruns": {"runs": 3, "failed": reruns}})
    results = [
        result(
            v,
            "mismatch" if v["mode"] == "a" and seed in fails else None,
            repeat=seed,
            data_seed=seed,
            extra=extra,
        )
        for v in VECTORS
        for seed in range(3)
    ]
    (group,) = triage(results).groups
    assert (group.repeatability, group.rule, group.count) == (verdict, "mode is a", 24 * len(fails))


def test_one_seed_that_fails_and_passes_is_flaky_only_within_a_run():
    before = failing_where(VECTORS, lambda v: v["mode"] == "a")
    for later, verdict in [({"repeat": 1}, "flaky"), ({"run_id": "after the fix"}, "")]:
        assert triage([*before, *(result(v, **later) for v in VECTORS)]).groups[0].repeatability == verdict


def test_any_text_can_be_a_value():
    (group,) = triage(failing_where(grid(name=["\ud800", "é"], n=[1, 2]), lambda v: v["name"] == "é")).groups
    assert group.rule == "name is é"


def test_the_order_of_results_changes_nothing():
    results = failing_where(VECTORS, lambda v: v["mode"] == "a" or v["shape"] == [5, 20])
    assert triage(random.Random(0).sample(results, len(results))) == triage(results)


def test_messages_that_all_differ_are_counted_as_left_out():
    words = ["".join(chr(97 + int(digit)) for digit in str(number)) for number in range(200)]
    found = triage(result({"n": at}, "exception", f"E: {word}") for at, word in enumerate(words))
    assert found.left_out == 200 - len(found.groups) > 0


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    vectors = grid(n=range(500), dtype=["float32", "bfloat16", "bfloat8_b"], mode=["a", "b"])
    with open_store(tmp_path_factory.mktemp("triage") / "s.db", create=True) as opened:
        opened.put_run(Run("r", 1.0))
        opened.append([
            result(v, "crash" if v["mode"] == "a" else "mismatch" if v["dtype"] == "float32" else None)
            for v in vectors
        ])  # fmt: skip
        opened.append([result({}, module="fine"), result({}, "unsupported", module="idle")])
        yield opened


def test_a_selection_of_failures_still_has_the_passes_as_evidence(store):
    one = result({"n": 0, "dtype": "float32", "mode": "b"}).vector_id
    for selection in (Selection(kinds=("mismatch",)), Selection(vector_ids=(one[:10],))):
        assert [(each.rule, each.count) for each in triage_store(store, selection).groups] == [
            ("dtype is float32", 500)
        ]


def test_a_weighted_sample_gives_estimates_and_says_so():
    results = failing_where(VECTORS, lambda v: v["mode"] == "a") + failing_where(
        VECTORS[:4], bool, module="n"
    )
    found = triage(results, limit=1, weights=[10 if each.module == "m.op" else 1 for each in results])
    assert (found.sampled, found.failures, found.passes, found.left_out) == (True, 244, 480, 4)
    assert [(each.rule, each.count) for each in found.groups] == [("mode is a", 240)]


def test_nothing_to_triage(store):
    assert triage_store(store, Selection(modules=("fine",))).groups == ()
    assert triage_store(store, Selection(kinds=("timeout",))).groups == ()
    with pytest.raises(InputError, match="none of the selected vectors ran"):
        triage_store(store, Selection(modules=("idle",)))


@pytest.mark.parametrize(
    ("kind", "failure", "does"),
    [
        ("memory", Failure("overwrote_input", "inputs"), "overwrites an input"),
        ("mismatch", Failure("wrong_outputs"), "returns the wrong number of outputs"),
        ("mismatch", Failure("wrong_outputs", returned="str"), "returns str, not a tensor"),
        ("mismatch", Failure("inaccurate", "pcc"), "has low PCC"),
        ("mismatch", Failure("inaccurate", "worst"), "is inaccurate"),
        ("mismatch", Failure("reported"), 'fails with "some words"'),
    ],
)
def test_a_title_comes_from_the_record_and_a_sweeps_mistake_is_no_evidence(kind, failure, does):
    def outcome(v):
        if v["mode"] == "a":
            return result(v, "module", "reference: no", failure=Failure("exception", phase="reference"))
        return result(v, kind, "some words", failure=failure, pcc=0.5) if v["layout"] == "tile" else result(v)

    assert [each.title for each in triage(map(outcome, VECTORS)).groups] == [f"op {does} when layout is tile"]
