"""Keeping a module that runs in the command's own process from ending it with a status of 0."""

import atexit
import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from opsweep.errors import InfrastructureError


@contextmanager
def guarded_exits() -> Iterator[None]:
    """Inside, `os._exit` raises `SystemExit`. C's `exit` can't be stopped, so it gets another status."""
    pid, plain_exit, armed = os.getpid(), os._exit, True

    def exit_by_raising(status: int) -> NoReturn:
        if os.getpid() != pid:
            plain_exit(status)
        raise SystemExit(status)

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def at_exit(_argument: object) -> None:
        if armed and os.getpid() == pid:
            with suppress(OSError):
                os.write(2, b"error: native code called exit(), so the remaining vectors were not run\n")
            plain_exit(InfrastructureError.exit_status)

    def disarm() -> None:
        nonlocal armed
        armed = False
        libc["__cxa_finalize"](at_exit)

    # Unlike `atexit`, this takes a handle by which to remove the handler, which must not outlive Python.
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](at_exit, None, at_exit)
    atexit.register(disarm)
    os._exit = exit_by_raising
    try:
        yield
    finally:
        os._exit = plain_exit
        atexit.unregister(disarm)
        disarm()
