"""Bug reports from the field, each from a sweep to its stated answer."""

import re

from opsweep import query
from opsweep.analysis.diff import diff
from opsweep.analysis.explain import explain
from opsweep.analysis.shrink import shrink
from opsweep.analysis.triage import triage_store
from opsweep.analysis.triage.causes import with_causes
from opsweep.model import Selection
from opsweep.modules.folder import bundled_folder, find_folder
from opsweep.values import plain
from support import ROOT

RULE_7 = (
    "round_mode is floor or trunc, unless grad_dtype is bfloat8_b "
    "and both input_a_dtype and input_b_dtype are bfloat16"
)


def groups(lab, folder=None, **selection):
    found = triage_store(lab.store, Selection(**selection))
    return with_causes(found, lab.store, lab.template, folder or lab.folder).groups


def test_the_rules_of_the_format_faults(lab):
    """Padding (16304 to 16306) and hypot_bw (13776), and shrinking keeps their causes apart."""
    bundled = find_folder(bundled_folder())
    lab.run("*_bw_nonzero *.hypot_bw", sweeps=str(bundled.path))
    hypot, padding = groups(lab, bundled)
    assert hypot.title == "hypot_bw has low PCC when input_a_dtype or input_b_dtype is bfloat8_b"
    assert padding.rule == "dtype is bfloat8_b and the last dimension is not a multiple of 16"
    assert padding.title.startswith("div_bw, hypot_bw and rdiv_bw have low PCC")
    assert [(each.cause, each.precision, each.recall) for each in (hypot, padding)] == [
        ("output_rounding", 1, 1),
        ("padding", 1, 1),
    ]
    assert plain(shrink(lab.store, lab.template, bundled, padding.example).result.params)["shape"] == [17]
    smallest = shrink(lab.store, lab.template, bundled, hypot.example).result
    assert explain(lab.template, bundled, smallest).cause == "output_rounding"


def test_unsupported_data_type_from_the_sweep_to_the_fix(lab):
    project = lab.project
    lab.run("div_bw", "broken", data_seed=11079580)
    (group,) = project.json("triage", "--no-cause")
    assert group["title"] == f'div_bw throws "Unsupported DataType" when {RULE_7}'
    assert (group["count"], group["expected"], group["precision"], group["recall"]) == (28, 28, 1, 1)
    assert group["params"] == ["round_mode", "grad_dtype", "input_a_dtype", "input_b_dtype"]

    report = project(
        "repro", "--issue", "--no-check", "--data-seed", 11079580, "--where", "shape=3x2x192x32"
    ).stdout
    assert report.startswith(f"# {group['title']} (rule unconfirmed)\n")
    for part in (f"**Rule:** {RULE_7}.", "**kernel**", "| backend | tensix |", "| torch | ", "11079580"):
        assert part in report
    project.write("test_bug.py", re.search(r"```python\n(.*)```", report, re.DOTALL)[1])
    assert "Unsupported DataType" in project.pytest("test_bug.py", status=1).stdout

    module = project.root / "sweeps/div_bw.py"
    module.write_text(module.read_text().replace("if round_mode and not supported", "if False"))
    assert "passes now" in groups(lab)[0].explanation
    fixed = lab.run("div_bw", "fixed")
    assert {each.status for each in fixed.counts} == {"XPASS"}
    changes = diff(lab.store, "broken", "fixed")
    assert [(each.before, each.after) for each in changes.changes if each.change == "fixed"] == [
        ("XFAIL", "XPASS")
    ] * 28
    assert not changes.regressions


def test_the_checked_in_baseline_holds(lab):
    """If this fails after a deliberate change, results/README.md says how to write the file again."""
    lab.run("quickstart eltwise reduction data_movement", sweeps=str(bundled_folder()))
    assert diff(lab.store, str(ROOT / "results/baseline-field-cases.jsonl")).changes == []


def test_zeros_on_one_architecture(lab):
    lab.run("reduce", device="blackhole")
    assert "arch" not in groups(lab)[0].params
    lab.run("reduce", device="wormhole_b0")
    (group,) = groups(lab)
    assert group.title == (
        "reduce returns all zeros when dtype is bfloat8_b and dim is -2 and memory_config is sharded "
        "and arch is blackhole"
    )
    assert (group.signature, group.cause) == ("output is all zero, reference is not", "kernel")


def test_nan_where_exp_overflows(lab):
    lab.run("exp")
    (group,) = groups(lab)
    assert group.title == "exp gives a wrong NaN or infinity when the top of range is at least 100"
    assert (group.count, group.cause) == (8, "kernel")
    for failure in query.results(lab.store, Selection(kinds=("mismatch",))):
        said = r"in [\d,]+ of [\d,]+ elements.*the first at .*got nan, expected [^,]+, for \w+ = ([\d.]+)"
        assert float(re.search(said, failure.message)[1]) >= 89
