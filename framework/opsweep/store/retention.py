"""Choosing the runs that are old enough to go."""

import re
import time
from collections import Counter
from collections.abc import Sequence

from opsweep.errors import InputError
from opsweep.model import Run

_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}


def parse_age(text: str) -> float:
    """Seconds, from `36h`, `30d` or `8w`."""
    found = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*(h|hours?|d|days?|w|weeks?)\s*", text.lower())
    if not found:
        raise InputError(f"an age is a number of hours, days or weeks, such as 36h, 30d or 8w, not {text!r}")
    return float(found[1]) * _SECONDS[found[2][0]]


def old_runs(runs: Sequence[Run], older_than: float | None = None, keep: int = 0) -> list[Run]:
    """Of runs given oldest first, those that ended that long ago, but for each tag's `keep` newest."""
    left = Counter(run.tag for run in runs)
    old = []
    for run in runs:
        aged = older_than is None or (run.finished or run.started) < time.time() - older_than
        if aged and left[run.tag] > keep:
            old.append(run)
        left[run.tag] -= 1
    return old
