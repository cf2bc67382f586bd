"""The six states that a report sorts results into, which are those of `query.tally`."""

from functools import cache

from opsweep.model import Status
from opsweep.query import tally
from opsweep.store import Count

STATES = {
    "failed": "Failed",
    "xfailed": "Expected failure",
    "xpassed": "Unexpected pass",
    "limited": "Limited by format",
    "passed": "Passed",
    "not_run": "Not run",
}
"""In the order in which they need attention."""


@cache
def state_of(status: Status, limited: bool) -> str:
    totals = tally([Count("", "", "", "", status, None, limited, 1)])
    return next(state for state in STATES if totals[state])


def pass_rate(totals: dict[str, int]) -> float | None:
    """The share that passed, of those that ran. An expected failure is no pass."""
    ran = totals["total"] - totals["not_run"]
    return 1 - (totals["failed"] + totals["xfailed"]) / ran if ran else None
