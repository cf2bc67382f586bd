"""What changed between runs, commits, backends and baselines."""

from opsweep.analysis.diff.accepting import Accepted, accept
from opsweep.analysis.diff.changes import CHANGES, REGRESSIONS, Change
from opsweep.analysis.diff.comparing import Diff, diff
from opsweep.analysis.diff.sides import previous_run

__all__ = ["CHANGES", "REGRESSIONS", "Accepted", "Change", "Diff", "accept", "diff", "previous_run"]
