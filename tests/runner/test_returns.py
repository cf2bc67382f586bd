import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsweep.errors import InputError
from opsweep.model import Comparison
from opsweep.runner.returns import read_return


def figures(message):
    return [(each.pcc, each.atol, each.rtol) for each in read_return((False, message)).outputs]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("0.998", [(0.998, None, None)]),
        (np.float64(-0.5), [(-0.5, None, None)]),
        ("0.99, 0.97", [(0.99, None, None), (0.97, None, None)]),
        ("Max ATOL Delta: 4.6, Max RTOL Delta: inf, PCC: 0.0", [(0.0, 4.6, math.inf)]),
        ("pcc=9.5e-1; pcc=1", [(0.95, None, None), (1.0, None, None)]),
        ("12", []),
        ("3 of 4 elements differ", []),
        ("pcc information is missing", []),
        (None, []),
    ],
)
def test_figures_in_a_message_are_read(message, expected):
    assert figures(message) == expected


@pytest.mark.parametrize(
    ("returned", "status", "e2e_ms"),
    [
        ((True, ""), "PASS", None),
        ([np.bool_(True), "x"], "PASS", None),
        ([(False, "x"), 2_000_000], "FAIL_ASSERT_EXCEPTION", 2.0),
        ([(True, "x"), 1000, "more"], "PASS", 0.001),
        ([(True, "x"), None], "PASS", None),
        (Comparison(False, "off"), "FAIL_ASSERT_EXCEPTION", None),
        ([Comparison(True), 1000], "PASS", 0.001),
        ([Comparison(True), Comparison(False, "off")], "FAIL_ASSERT_EXCEPTION", None),
    ],
)
def test_each_form_of_return(returned, status, e2e_ms):
    outcome = read_return(returned)
    assert (outcome.status, outcome.e2e_ms) == (status, e2e_ms)


@pytest.mark.parametrize(
    "returned", [None, True, 42, "ok", [], (0.3, "pcc"), ("False", ""), (True,), [(True, ""), (False, "")]]
)
def test_nonsense_is_never_a_pass(returned):
    with pytest.raises(InputError, match="must return"):
        read_return(returned)


@given(st.text("0123456789.,e-+ infapc:"), st.booleans())
def test_no_message_changes_the_verdict(message, passed):
    assert (read_return((passed, message)).status == "PASS") is passed
