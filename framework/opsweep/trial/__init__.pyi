from .axes import check_axes
from .judging import judge, verdict
from .planning import Invalid, plan
from .referencing import reference
from .steps import bind, draw, execute, run_trial, warm_up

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
