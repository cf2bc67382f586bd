"""How a vector went wrong, as facts. Messages are made from these, and are never read back."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

Symptom = Literal[
    "crash",
    "timeout",
    "exception",
    "wrong_outputs",
    "all_zero",
    "wrong_shape",
    "wrong_dtype",
    "out_of_bounds",
    "overwrote_input",
    "unwritten",
    "stray_read",
    "aliased_input",
    "reused_result",
    "inaccurate",
    "non_finite",
    "reported",
]
"""The most telling first. `non_finite` is late, as a result that is wrong throughout often overflows in a
few places too. `reported` is a failure that a module's own `run` gave only in its own words."""
Check = Literal[
    "outputs",
    "shape",
    "dtype",
    "inputs",
    "memory",
    "non_finite",
    "worst",
    "overall",
    "equality",
    "pcc",
    "thresholds",
]
Phase = Literal["inputs", "reference", "kernel", "judging"]

SYMPTOMS: tuple[Symptom, ...] = get_args(Symptom)
CALLS = (1, 2, 3)
"""A kernel gets its vector's data, then the same data in new buffers, and then new data."""


class Failure(Struct, frozen=True, omit_defaults=True, gc=False):
    """A figure that is unknown, or means nothing for the symptom, is None."""

    symptom: Symptom
    check: Check | None = None
    """The check that failed, where one of opsweep's did."""
    phase: Phase = "kernel"
    """What was running when it went wrong. A wrong result is found in `judging`."""
    output: int | None = None
    """Which of several outputs the other fields describe."""
    size: int | None = None
    """How many elements the output has."""
    wrong: int | None = None
    """How many finite elements are past their limit."""
    non_finite: int | None = None
    """How many elements are NaN or infinite and should not be, or the reverse."""
    excess: float | None = None
    """The worst element's error beyond a perfect kernel's, in units of the budget.

    With stated thresholds, and for integers, it is the absolute error beyond the limit.
    """
    returned: str | None = None
    """For `wrong_outputs`: the type that came in place of a tensor; None if their number is wrong."""
    call: int | None = None
    """Which of the `CALLS` went wrong, if not the first."""


def most_telling(failures: Iterable[Failure]) -> Failure | None:
    """The one that stands for the failures of several outputs."""
    return min(failures, key=lambda each: (SYMPTOMS.index(each.symptom), -(each.excess or 0)), default=None)
