"""What changed between runs, commits, backends and baselines."""

from opsweep.analysis.diff.acceptance import Accepted, accept
from opsweep.analysis.diff.changes import CHANGES, REGRESSIONS, Change
from opsweep.analysis.diff.pairs import NOT_SELECTED, Diff, NothingInCommon, diff
from opsweep.analysis.diff.sides import previous_run

__all__ = [
    "CHANGES",
    "NOT_SELECTED",
    "REGRESSIONS",
    "Accepted",
    "Change",
    "Diff",
    "NothingInCommon",
    "accept",
    "diff",
    "previous_run",
]
