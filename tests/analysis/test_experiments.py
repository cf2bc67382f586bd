"""Triage runs new vectors through real kernels, and confirms only what they bear out."""

import re
import sys

import pytest

from opsweep.analysis.triage import Triage, triage_store
from opsweep.analysis.triage.causes import with_causes
from opsweep.analysis.triage.laboratory import Laboratory
from opsweep.model import Selection
from opsweep.store import Filter
from support import ROOT

MODULE = """
    import time, torch
    parameters = %s
    calls = []
    def reference(x): return 2 * x
    def kernel(x):
        calls.append(0)
        *_, H, W = 1, 1, *x.shape
        return 2 * x + 9 + x.abs() if %s else 2 * x
"""
SHAPES = [[32, 32], [64, 96], [2, 32, 512], [7, 20], [33, 100], [3, 45, 1001]]
SWEEP = {"s": {"shape": SHAPES, "dtype": ["float32", "bfloat16"]}}
RANGED = {
    "s": {"shape": [[64, 64], [50, 70]], "range": [(-1, 1), (1, 3), (-120, 120), (-200, -50), (50, 200)]}
}


def groups(lab, seconds=3000):
    test = Laboratory(lab.store, lab.template, lab.folder, seconds)
    return triage_store(lab.store, Selection(), test=test).groups


def planted(lab, condition, sweep=SWEEP):
    lab.project.sweep("m", MODULE % (sweep, condition))
    lab.run("m")
    return groups(lab)


@pytest.mark.parametrize(
    ("condition", "rule"),
    [
        ("W % 32", "the last dimension is not a multiple of 32"),
        ("W % 8", "the last dimension is not a multiple of 8"),
        ("H % 32", "the next-to-last dimension is not a multiple of 32"),
        ("W > 300", "the last dimension is at least 301"),
        ("W > 700 and x.dtype == torch.bfloat16", "dtype is bfloat16 and the last dimension is at least 701"),
    ],
)
def test_trials_tell_apart_the_rules_that_fit_the_record(lab, condition, rule):
    (group,) = planted(lab, condition)
    assert (group.rule, group.confirmed, group.rivals) == (rule, True, ())
    assert len(list(lab.store.results(Filter()))) == 12 and len(lab.store.runs()) == 1


@pytest.mark.parametrize(
    ("condition", "rule"),
    [
        ("not x.isfinite().all()", "infinities or NaN"),
        ("x.isinf().any()", "infinities"),
        ("x.isneginf().any()", "-inf"),
    ],
)
def test_a_sweep_with_one_value_that_is_not_finite_is_tried_on_the_others(lab, condition, rule):
    sweep = {"s": RANGED["s"] | {"range": [(-1, 1), (1, 3), "special(-1, 1, values=[-inf])"]}}
    (group,) = planted(lab, condition, sweep)
    assert (group.rule, group.confirmed) == (f"range has {rule}", True)


def test_an_empty_result_is_no_evidence_against_a_rule(lab):
    lab.project.sweep(
        "m",
        """
        import torch
        parameters = {"s": {"M": [0, 3, 40], "K": [16, 20, 64, 70]}}
        def inputs(M, K): return {"a": torch.randn(M, K), "b": torch.randn(K, 8)}
        def reference(a, b): return a @ b
        def kernel(a, b): return a @ b + (9 if len(b) % 16 else 0)
        """,
    )
    lab.run("m")
    (group,) = groups(lab)
    assert (group.rule, group.confirmed) == ("K is not a multiple of 16", True)


def test_trials_try_two_sizes_that_are_equal(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    from planted_rules import scores

    found = [each for each in scores(2, 5, "named sizes", 3000) if "M != N" in each.condition]
    assert found and all(each.true_rule and "M differs from N" in each.rule for each in found)


def test_failures_after_earlier_calls_are_not_parted_by_what_happens_to_fit_them(lab):
    source = """
        shapes = [[3, width] for width in range(1, 21)]
        parameters = {"s": {"op": ["neg"], "shape": shapes, "dtype": ["float32", "bfloat16"]}}
        calls = []
        def kernel(x):
            calls.append(0)
            return x.clone() if len(calls) > 3 and (x.shape[1] > 15 or x.element_size() == 2) else -x
    """
    lab.project.sweep("m", source)
    lab.run("m")
    found = with_causes(triage_store(lab.store, Selection()), lab.store, lab.template, lab.folder).groups
    assert [(each.cause, each.count) for each in found] == [("state", 25)]


def test_a_threshold_that_no_shape_can_pin_down_is_given_as_a_range(lab):
    (group,) = planted(lab, "x.numel() > 8192")
    assert group.confirmed and group.rule.startswith("the element count is at least")
    low, high = re.search(r"between (\d+) and (\d+)", group.evidence.replace(",", "")).groups()
    assert int(low) <= 8192 < int(high) < 8300


def test_trials_find_the_values_that_go_wrong(lab):
    (group,) = planted(lab, "((x > -91) & (x < -88)).any()", RANGED)
    assert (group.rule, group.confirmed) == ("range has values from -90.9 to -88.1", True)


def test_a_vector_without_a_range_has_the_values_of_its_default_range(lab):
    sweep = {
        "s": {"shape": [[64, 64]], "range": [(-95, -80), (-50, 50)]},
        "t": {"shape": [[50, 70], [40, 40]]},
    }
    (group,) = planted(lab, "((x > -91) & (x < -88)).any()", sweep)
    assert (group.rule, group.count) == ("range has values from -90.9 to -88.1", 3)
    assert "range" not in group.example.params


def test_trials_find_the_top_bit(lab):
    sweep = {
        "s": {"shape": [[64, 64]], "dtype": ["uint8"], "range": [(0, 9), (0, 100), (0, 256), (200, 256)]}
    }
    lab.project.sweep("m", f"parameters = {sweep}\ndef reference(x): return x\ndef kernel(x): return x & 127")
    lab.run("m")
    assert [each.rule for each in groups(lab)] == ["range has values with the top bit set"]


def test_unrelated_faults_with_one_symptom_get_a_group_each(lab):
    found = planted(lab, "W % 32 or (x.dim() == 3 and x.dtype == torch.bfloat16)")
    assert [(each.rule, each.confirmed) for each in found] == [
        ("the last dimension is not a multiple of 32", True),
        ("dtype is bfloat16 and the rank is 3", True),
    ]


def test_a_fault_is_one_group_over_the_suites_of_a_default_sweep(lab):
    source = """
        import torch
        from opsweep import default_suites
        parameters = default_suites("relu", dtypes=["float32"], ranks=[1, 2, 3])
        def kernel(x):
            out, whole = torch.zeros_like(x), x.shape[-1] // 32 * 32
            out[..., :whole] = x[..., :whole].relu()
            return out
    """
    lab.project.sweep("m", source)
    lab.run("m")
    (group,) = groups(lab)
    assert (group.rule, group.recall) == ("the last dimension is not a multiple of 32", 1)


@pytest.mark.parametrize(
    ("condition", "why"),
    [
        ("W % 32 and W % 7 != 3", ""),
        ("W % 32 and x.flatten()[0] > -0.7 * x.abs().max()", "only fits"),
        ("W % 32 and len(calls) > 9", "the example passes when it is run again by itself"),
    ],
)
def test_a_rule_that_is_not_the_whole_truth_is_not_confirmed(lab, condition, why):
    found = planted(lab, condition)
    assert [(each.rule, each.evidence) for each in found if each.confirmed] == []
    assert why in found[0].evidence


def test_failures_that_need_earlier_calls_are_parted_from_those_that_dont(lab):
    source = """
        shapes = [[4, 8], [2, 3, 10], [3, 33], [64, 64], [5, 7], [2, 2]]
        parameters = {"s": {"op": ["neg"], "shape": shapes, "dtype": ["float32", "bfloat16"]}}
        sizes = []
        def kernel(x):
            sizes.append(x.numel())
            if x.dim() == 3 or (x.numel() < 50 and max(sizes) > 1000):
                raise ValueError("sometimes bad when small")
            return -x
    """
    lab.project.sweep("m", source)
    lab.run("m")
    found = with_causes(Triage(groups(lab), 6, 6), lab.store, lab.template, lab.folder).groups
    assert [(each.title, each.count, each.cause, each.confirmed) for each in found] == [
        ('neg throws "sometimes bad when small" after earlier calls', 4, "state", False),
        ('neg throws "sometimes bad when small" when the rank is 3', 2, "kernel", True),
    ]


@pytest.mark.parametrize(
    ("alone", "later", "rule"),
    [
        ("W > 300", "W > 200", "the last dimension is at least 301"),
        ("W % 32", "H > 120", "the last dimension is not a multiple of 32"),
    ],
)
def test_what_one_trial_leaves_behind_for_the_next_is_no_part_of_a_rule(lab, alone, later, rule):
    (group,) = planted(lab, f"(({alone}) and not calls.append(1)) or (1 in calls and {later})")
    assert (group.rule, group.confirmed) == (rule, True)
    assert "also fail" not in group.evidence


def test_an_empty_tensor_is_not_taken_for_a_size_of_one(lab):
    sweep = {"s": {"shape": [*SHAPES, [0, 4], [3, 0]]}}
    (group,) = planted(lab, "not x.numel() and int('no')", sweep)
    assert (group.rule, group.confirmed) == ("the tensor is empty", True)


def test_failures_that_come_back_by_chance_stay_together(lab):
    condition = (
        "W % 32 and print(file=open('count', 'a'), flush=True) is None and len(open('count').read()) % 3"
    )
    found = planted(lab, condition)
    assert [each.confirmed for each in found] == [False]


def test_an_error_is_one_fault_on_whichever_call_it_comes(lab):
    (group,) = planted(lab, "W % 32 and x.flatten()[0] > 0 and int('no')")
    assert not group.confirmed


def test_trials_respect_what_the_module_rules_out(lab):
    source = (
        MODULE % (SWEEP, "W > 96") + "    def invalidate_vector(v): return v['shape'][-1] % 32 > 0, 'ragged'"
    )
    lab.project.sweep("m", source)
    lab.run("m")
    (group,) = groups(lab)
    assert group.rule == "the last dimension is at least 128"


def test_trials_that_hang_end_with_the_budget(lab):
    lab.project.sweep("m", MODULE % (SWEEP, f"(W % 32 if list(x.shape) in {SHAPES} else time.sleep(9999))"))
    lab.run("m", timeout=9999)
    (group,) = groups(lab, seconds=2)
    assert not group.confirmed and "time for trials ran out" in group.evidence and group.rivals


def test_the_command_confirms_the_quickstarts_rule_unless_it_may_run_nothing(project):
    project("run", "--module-name", "quickstart")
    (group,) = project.json("triage", "--trial-time", 3000)
    assert group["title"].endswith("when dtype is bfloat8_b and the last dimension is not a multiple of 16")
    assert group["confirmed"]
    for options in (["--no-cause"], ["--trial-time", 0]):
        (group,) = project.json("triage", *options)
        assert not group["confirmed"] and group["rivals"]
    assert "0 or more seconds" in project.error("triage", "--trial-time", "nan")


def test_without_its_module_a_rule_only_fits(lab):
    lab.project.sweep("m", MODULE % (SWEEP, "W % 32"))
    lab.run("m")
    (lab.project.root / "sweeps/m.py").unlink()
    (group,) = groups(lab)
    assert group.rule and not group.confirmed and "nothing could be run" in group.evidence


def test_a_quick_form_of_the_benchmark(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    from planted_faults import BEYOND_ANY_RULE
    from planted_rules import scores

    found = list(scores(1, seed=0, seconds=3000))
    assert not [each for each in found if each.confirmed and not each.true_rule]
    assert all(each.true_rule and each.true_cause for each in found if each.family != BEYOND_ANY_RULE)


def test_a_group_names_each_cause_among_its_failures(lab):
    axes = {"op": ["hypot_bw"], "grad_dtype": ["bfloat8_b"], "range": [(-100, 100)], "pcc": [0.999]}
    cases = [([32, 9], "bfloat16"), ([128, 128], "bfloat8_b"), ([256, 256], "bfloat8_b")]
    axes |= {"reference": ["source"], "shape,dtype": cases}
    lab.project.sweep("m", f"backend = 'tensix'\nparameters = {{'s': {axes}}}")
    lab.run("m")
    found = with_causes(triage_store(lab.store, Selection()), lab.store, lab.template, lab.folder)
    (group,) = found.groups
    assert group.cause == "output_rounding" and "Others have the cause padding" in group.explanation
