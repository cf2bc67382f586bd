"""Running a vector of a module that has no `run`: plan, draw, reference, execute, judge.

`check_axes` works without torch. The steps load it on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from opsweep.trial.axes import check_axes
from opsweep.trial.planning import Invalid, plan

if TYPE_CHECKING:
    from opsweep.trial.steps import bind, draw, execute, judge, reference, run_trial, verdict, warm_up

__all__ = [
    "Invalid",
    "bind",
    "check_axes",
    "draw",
    "execute",
    "judge",
    "plan",
    "reference",
    "run_trial",
    "verdict",
    "warm_up",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.steps"), name)
    return value
