"""The advice says no more of a kernel's limits than the results show."""

import json

import pytest
from store.samples import result

from opsweep.analysis.refusals import Refusals

WIDTHS = [1, 3, 8, 16, 33, 48, 64, 128, 1000, 1024, 1025, 2048, 8192, 8193, 65537]


@pytest.mark.parametrize(
    ("takes", "what", "sizes"),
    [
        (lambda n: n % 8 == 0, "no multiple of 8", "range(8, 65538, 8)"),
        (lambda n: n % 8 == 0 and n <= 1024, "no multiple of 8 or longer than 1,024", "range(8, 1025, 8)"),
        (lambda n: n <= 8192, "longer than 8,192", "range(1, 8193)"),
        (lambda n: n.bit_count() == 1, "no power of two", "[64, 1, 8, 16, 128, 1024, 2048, 8192]"),
        (
            lambda n: n.bit_count() == 1 and n < 200,
            "no power of two or longer than 128",
            "[64, 1, 8, 16, 128]",
        ),
    ],
)
def test_the_sizes_that_a_kernel_takes(takes, what, sizes):
    refusals = Refusals()
    for n in WIDTHS:
        raised = {} if takes(n) else {"status": "FAIL_ASSERT_EXCEPTION", "kind": "exception"}
        refusals.add([result(module="m", suite="shapes", params=json.dumps({"shape": [2, n]}), **raised)])
    advice = f"m raises on rows that are {what}; if that is meant, give default_suites sizes={sizes}"
    assert list(refusals.advice()) == [advice]
