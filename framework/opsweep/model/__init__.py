"""The frozen records that pass between the stages."""

from opsweep.model.failure import Failure
from opsweep.model.outcome import (
    FAILURES,
    KINDS,
    PASSES,
    STATUSES,
    Comparison,
    Kind,
    Outcome,
    Status,
)
from opsweep.model.records import Problem, Result, Run, Suite, Task, Vector
from opsweep.model.selection import METRICS, Selection, Threshold, read_selection

__all__ = [
    "FAILURES",
    "KINDS",
    "METRICS",
    "PASSES",
    "STATUSES",
    "Comparison",
    "Failure",
    "Kind",
    "Outcome",
    "Problem",
    "Result",
    "Run",
    "Selection",
    "Status",
    "Suite",
    "Task",
    "Threshold",
    "Vector",
    "read_selection",
]
