from .axes import check_axes
from .calls import run_trial, warm_up
from .expectation import reference
from .judgement import judge
from .operands import bind, draw
from .planner import Invalid, plan
from .steps import execute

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
    "warm_up",
]
