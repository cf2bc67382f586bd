"""Which workers are waiting for a compiler. It is seen from outside, so it covers any library and module."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

import psutil

MAX_SECONDS = 900.0
"""After compiling for this long in one step, a worker's time counts again."""
_COMPILER = re.compile(r"(?:.*-)?(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+|nvcc|hipcc|ptxas|cc1plus)(?:-[\d.]+)?")


def compiling(workers: Collection[int]) -> set[int]:
    """Those of the process ids in whose session a compiler runs. Each worker leads a session."""
    found = set()
    for pid in psutil.pids() if workers else ():
        with suppress(OSError, psutil.Error):
            if (session := os.getsid(pid)) in workers and pid != session and session not in found:
                process = psutil.Process(pid)
                if _COMPILER.fullmatch(process.name()) and process.status() != psutil.STATUS_ZOMBIE:
                    found.add(session)
    return found
