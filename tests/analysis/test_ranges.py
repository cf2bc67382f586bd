import pytest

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


def test_a_dtype_that_the_backend_lacks(warm_template):
    with pytest.raises(OpsweepError, match="torch has no bfloat8_b"):
        working_ranges(warm_template, Subject("exp"), ("bfloat8_b",))


def test_a_crash_is_an_error(lab):
    lab.project.sweep("dies", "import os\nparameters = {'s': {'op': ['exp']}}\nkernel = lambda a: os.abort()")
    with pytest.raises(OpsweepError, match="dies died of SIGABRT"):
        working_ranges(lab.template, Subject(module="dies", folder=lab.folder), ("float16",))
