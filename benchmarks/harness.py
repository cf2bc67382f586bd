"""What every benchmark shares.

A benchmark is a file `bench_NAME.py` beside this one, with a generator `measure(setting)` of `Row`s.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

import psutil

ROOT = Path(__file__).parent.parent
TTNN_PYTHON = ROOT / ".envs/ttnn/bin/python"


@dataclass(frozen=True)
class Setting:
    folder: Path
    """Empty, and removed afterwards."""
    sizes: tuple[str, ...]
    """Which of `tiny`, `typical` and `large` (ten times typical) to time."""
    tt_metal: Path | None = None
    """A checkout, to time its tools as peers."""


@dataclass(frozen=True)
class Row:
    feature: str
    case: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    goal: str = ""
    met: bool | None = None
    note: str = ""


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_mb: float
    """Resident memory of the process and its children together."""
    stdout: str


def versus(feature: str, case: str, seconds: float, peer: str, peer_seconds: float, times: float = 0) -> Row:
    """A row beside a peer, with the goal of being `times` faster if there is one."""
    met = peer_seconds / seconds >= times if times else None
    return Row(feature, case, seconds, peer, peer_seconds, f"{times:g}x" if times else "", met)


def within(feature: str, case: str, seconds: float, limit: float, note: str = "") -> Row:
    return Row(feature, case, seconds, goal=f"under {limit:g} s", met=seconds < limit, note=note)


def best(function: Callable[[], object], budget: float = 0.5) -> float:
    """The fastest call's seconds. Calls go on, after one to warm up, until the budget is spent."""
    function()
    times, end = [], time.perf_counter() + budget
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def process(command: Sequence[object], cwd: Path, ok: Sequence[int] = (0,), **env: str) -> Process:
    """Run a whole process, timed from outside."""
    with (cwd / ".stdout").open("w+") as out, (cwd / ".stderr").open("w+") as err:
        start, peak = time.perf_counter(), 0
        child = subprocess.Popen(
            list(map(str, command)), cwd=cwd, stdout=out, stderr=err, env=os.environ | env
        )
        watched, ended = psutil.Process(child.pid), Event()
        Thread(target=lambda: (child.wait(), ended.set())).start()
        while not ended.wait(0.25):
            peak = max(peak, _resident(watched))
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if child.returncode not in ok:
            raise RuntimeError(f"{command} exited with {child.returncode}:\n{err.read()[-2000:]}")
        return Process(seconds, peak / 2**20, out.read())


def opsweep(*args: object, cwd: Path, python: object = sys.executable, **env: str) -> Process:
    return process([python, "-m", "opsweep", *args], cwd, ok=(0, 1), **env)


def _resident(parent: psutil.Process) -> int:
    try:
        return sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True)))
    except psutil.Error:
        return 0
