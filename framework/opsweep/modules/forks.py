"""Keeping a copy of the process, which a module forked, from going on as opsweep."""

import os
import traceback
from os import _exit
from types import TracebackType


class ForkGuard:
    """A fork that leaves the `with` block ends there, as it would at the end of a script."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: TracebackType | None) -> None:
        self.end_a_fork(error)

    def end_a_fork(self, error: BaseException | None = None) -> None:
        if os.getpid() == self._pid:
            return
        if isinstance(error, SystemExit):
            _exit(error.code if isinstance(error.code, int) else int(error.code is not None))
        if error:
            traceback.print_exception(error)
        _exit(int(error is not None))
