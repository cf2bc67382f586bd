"""The owner's handle on the template process."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection

from opsweep.isolation.child import Child

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
# A fixed hash seed gives a module's sets one order, and a child has no terminal for a debugger.
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "PYTHONBREAKPOINT": "0"}
# Page faults are a large part of a big tensor's cost. Unlike torch's own switch, this keeps alignments.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# It gets the owner's import path, and never imports the owner's __main__, so scripts need no guard.
_BOOT = (
    "import sys; owner = int(sys.argv[1]); sys.path[:] = sys.argv[2:]; del sys.argv[1:]; "
    "import opsweep.isolation.forker as opsweep_worker; opsweep_worker.main(owner)"
)


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def threads_for_each(workers: int) -> int:
    """A share of the cores, or fewer if the user says so. On a busy machine, threads hold each other up."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    share = cpu_count() // workers
    return max(1, min(share, int(stated)) if stated.isdecimal() else share)


def thread_limits(threads: int) -> dict[str, str]:
    # numba refuses a change after its import, and opsweep's kernels use one thread anyway.
    return {name: str(threads) for name in _THREAD_VARIABLES if threads == 1 or "NUMBA" not in name}


class Template:
    """Starts at once and in the background. When it is closed, or its owner dies, all its children end."""

    def __init__(self) -> None:
        self._files, theirs = socket.socketpair()
        self._orders = Connection(os.dup(self._files.fileno()))
        self._keys = count()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, str(theirs.fileno()), *sys.path],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=_HUGE_PAGES
                | os.environ
                | _ENVIRONMENT
                | thread_limits(1),  # thread pools don't survive a fork
                start_new_session=True,  # Ctrl-C is the owner's to handle
            )

    def prefer(self, paths: Iterable[str]) -> None:
        """From now on, import from these folders before any other."""
        self._order("prefer", *paths)

    def preload(self, names: Iterable[str]) -> None:
        """Import each `module`, or call each `module:function`, once, for all later children."""
        self._order("preload", *names)

    def fork(self, target: str, environment: Mapping[str, str] | None = None) -> Child:
        """A child that calls `module:function` with its `Link`. This doesn't wait for it."""
        key = next(self._keys)

        def fork(files: list[int]) -> None:
            self._order("fork", key, target, dict(environment or {}))
            with suppress(ConnectionError):
                socket.send_fds(self._files, [b"."], files)

        return Child(fork, lambda number: self._order("signal", key, number))

    def _order(self, *order: object) -> None:
        with suppress(OSError):  # its children's exit pipes tell of its death
            self._orders.send(order)

    def close(self) -> None:
        # It may be deep in an import. Sent after the sockets close, this could cut its clean-up short.
        self._process.terminate()
        self._orders.close()
        self._files.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def __enter__(self) -> "Template":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
