"""Measure a result against its reference, and judge it.

`Budget` imports neither torch nor numba. The other names load them on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from opsweep.comparison.criteria import EXACT, ROUNDED, Budget, Criteria

if TYPE_CHECKING:
    from opsweep.comparison.elements import ElementErrors, elementwise_errors
    from opsweep.comparison.measuring import Measurement, measure
    from opsweep.comparison.verdict import assert_close, compare, judge, warm_up

__all__ = [
    "EXACT",
    "ROUNDED",
    "Budget",
    "Criteria",
    "ElementErrors",
    "Measurement",
    "assert_close",
    "compare",
    "elementwise_errors",
    "judge",
    "measure",
    "warm_up",
]
_HOMES = {
    "ElementErrors": "elements",
    "elementwise_errors": "elements",
    "Measurement": "measuring",
    "measure": "measuring",
    "assert_close": "verdict",
    "compare": "verdict",
    "judge": "verdict",
    "warm_up": "verdict",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value
