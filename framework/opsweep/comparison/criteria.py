"""What a result must meet, and which checks it fails. Runs and repros both decide by `failed_checks`."""

import math
from numbers import Real
from typing import Any, NamedTuple

from msgspec import Struct

from opsweep.errors import InputError
from opsweep.formats import FORMATS, Format


class Budget(Struct, frozen=True):
    """How much worse than the floor an op's result may be.

    An element's *excess* is its error beyond the floor's. It is counted in *units*: the largest of one ULP
    of the output format, `inner * eps * |reference|`, and the *noise* that rounding causes inside a sound
    kernel. `eps` is float32's (float64's for a float64 result).
    """

    worst: float = 2.0
    """The limit on the largest excess."""
    overall: float = 0.2
    """The limit on the mean excess. A tensor of `n` elements gets `worst / sqrt(n)` more."""
    inner: float = 1.0
    """About how many roundings the kernel makes on the way to one element."""
    stepwise: bool = False
    """The op stores its intermediates in the output format, so `eps` is that format's."""

    def eps(self, form: Format) -> float:
        return form.eps if self.stepwise else min(form.eps, _FLOAT32_EPS)


_FLOAT32_EPS = FORMATS["float32"].eps
EXACT = Budget(0.0, 0.0, 0.0)
"""The result must be the floor."""
ROUNDED = Budget(0.01, 0.01, 0.0)
"""Correctly rounded, with room for rounding to float32 on the way to a narrower format."""


class Criteria(NamedTuple):
    """The limits for one output. Thresholds (the last four) replace the budget, and each must hold."""

    worst: float = 2.0
    overall: float = 0.2
    relative: float = 0.0
    pcc: float | None = None
    atol: float | None = None
    rtol: float | None = None
    ulp: float | None = None

    @property
    def bounds_elements(self) -> bool:
        return self.atol is not None or self.rtol is not None or self.ulp is not None

    def mean_limit(self, count: int) -> float:
        return self.overall + self.worst / math.sqrt(max(count, 1))


def criteria_for(budget: Budget, form: Format, **thresholds: Any) -> Criteria:
    for name, limit in thresholds.items():
        if limit is None:
            continue
        if name == "pcc" and not (_is_number(limit) and -1 <= limit <= 1):
            raise InputError(f"pcc must be a number from -1 to 1, got {limit!r}")
        if name != "pcc" and not (_is_number(limit) and limit >= 0):
            raise InputError(f"{name} must be a number that is not negative, got {limit!r}")
    return Criteria(budget.worst, budget.overall, budget.inner * budget.eps(form), **thresholds)


def _is_number(value: object) -> bool:
    return isinstance(value, (float, Real)) and not isinstance(value, bool)


def recorded_pcc(pcc: float | None, misplaced: int) -> float | None:
    """A good PCC of the finite elements must not hide a wrong NaN or infinity."""
    return 0.0 if misplaced and (pcc is None or pcc >= 0.99) else pcc


def failed_checks(found: Any, criteria: Criteria, is_float: bool) -> list[Any]:
    """The checks that a measured output fails. It passes if there are none."""
    failed = []
    # No result correlates with a constant reference, so there the budget stands in for a stated PCC.
    by_pcc = criteria.pcc is not None and found.reference_varies
    if by_pcc and (found.pcc is None or found.pcc < criteria.pcc):
        failed.append("pcc")
    if criteria.bounds_elements:
        if found.over:
            failed.append("thresholds")
    elif not by_pcc and found.over:
        failed.append("worst" if is_float else "equality")
    elif not by_pcc and is_float and found.mean > criteria.mean_limit(found.independent):
        failed.append("overall")
    if found.misplaced:
        failed.append("non_finite")
    return failed
