import math

import numpy as np
import pytest

from opsweep.analysis.accuracy import accuracy
from opsweep.analysis.ranges import working_ranges
from opsweep.analysis.subject import Subject
from opsweep.errors import OpsweepError


def ends(template, subject, dtype, **options):
    return [(each.low, each.high) for each in working_ranges(template, subject, (dtype,), seeds=1, **options)]


def test_a_range_ends_where_the_op_is_undefined_or_overflows(warm_template):
    assert ends(warm_template, Subject("exp"), "float16") == [(-65000, 11)]
    assert ends(warm_template, Subject("acos"), "bfloat16") == [(-1, 1)]
    assert ends(warm_template, Subject("reciprocal"), "float16") == [(-65000, -6.2e-5), (6.2e-5, 65000)]
    assert ends(warm_template, Subject("mul"), "int8") == [(-11, 11)]


def test_one_operand_alone(warm_template):
    subject = Subject("div", params={"input_a_range": (1, 100)})
    assert ends(warm_template, subject, "float16", operand="input_b") == [(-65000, -0.0016), (0.0016, 65000)]


def test_exp_in_bfloat8_b_works_on_ten_and_not_on_a_hundred(warm_template):
    subject = Subject("exp", "tensix", params={"pcc": 0.99, "reference": "source"})
    coarse, coarser = working_ranges(warm_template, subject, ("bfloat8_b", "bfloat4_b"))
    assert -88 < coarse.low < -10 < 10 < coarse.high < 88
    assert (coarse.above, coarser.low, coarser.above) == ("low PCC", None, "low PCC")
    assert coarse.pcc >= 0.99


def test_a_kernels_range_stops_at_its_bugs(lab):
    output = lab.project("range", "--module-name", "exp", "--format", "markdown", "--repeat", 1).stdout
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines()[4:]]
    assert [(row[0], row[1], row[4]) for row in rows if row[1].startswith("[-3.9")] == [
        ("float32", "[-3.9, 88]", "inaccurate"),
        ("bfloat16", "[-3.9, 88]", "inaccurate"),
        ("float16", "[-3.9, 11]", "inaccurate"),
    ]


def test_accuracy_shows_where_a_kernel_is_off(lab):
    found = accuracy(lab.template, Subject(module="exp", folder=lab.folder))
    assert sum(band.values for band in found.bands) == len(found.inputs) == 2**16 - 2**8
    off = [band for band in found.bands if band.worst_ulp > 0.51]
    assert [(band.low, band.high) for band in off] == [(-7.96875, -4), (89, pytest.approx(3.39e38, rel=0.01))]
    assert (3 < off[0].worst_ulp < 7, off[0].rounded, off[1].worst_ulp) == (True, 0, math.inf)
    assert [each.name for each in found.specials if each.ulp > 1] == ["+max", "+inf"]


def test_accuracy_agrees_with_numpy(warm_template):
    found = accuracy(warm_template, Subject("sqrt"), "float16")
    positive = found.inputs[found.inputs > 0]
    exact = np.sqrt(positive)
    step = np.spacing((2.0 ** np.floor(np.log2(exact))).astype(np.float16))
    assert np.allclose(found.ulps[found.inputs > 0], abs(exact.astype(np.float16) - exact) / step)
    assert (found.bands[0].note, found.worst_ulp <= 0.5) == ("NaN", True)


def test_accuracy_plots_and_gates(lab):
    done = lab.project("accuracy", "--module-name", "exp", "--plot", "out/exp.svg", "--ulp", 1, status=1)
    assert "exp in bfloat16 on torch: at worst inf ULP" in done.stdout
    assert "wrong NaN or infinity" in (lab.project.root / "out/exp.svg").read_text()


@pytest.mark.parametrize(
    ("measure", "subject", "dtype", "said"),
    [
        (accuracy, Subject("epx"), "bfloat16", "did you mean 'exp'"),
        (accuracy, Subject("add"), "bfloat16", "of one input.*--set scalar"),
        (accuracy, Subject("exp"), "float32", "bfloat16 or float16"),
        (accuracy, Subject(), "bfloat16", "name an op"),
        (accuracy, Subject("gelu", params={"aproximate": "tanh"}), "bfloat16", "did you mean 'approximate'"),
        (working_ranges, Subject("exp"), ("bfloat8_b",), "torch has no bfloat8_b"),
    ],
)
def test_bad_input(warm_template, measure, subject, dtype, said):
    with pytest.raises(OpsweepError, match=said):
        measure(warm_template, subject, dtype)


def test_modules_that_cant_be_measured(lab):
    lab.project.sweep("dies", "import os\nparameters = {'s': {'op': ['exp']}}\nkernel = lambda a: os.abort()")
    for module, said in [("reduce", "has its own `run`"), ("dies", "dies died of SIGABRT")]:
        with pytest.raises(OpsweepError, match=said):
            accuracy(lab.template, Subject(module=module, folder=lab.folder))
