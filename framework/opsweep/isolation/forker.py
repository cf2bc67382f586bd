"""The template process: it makes the slow imports once, forks children, and lets none outlive its owner."""

import contextlib
import ctypes
import faulthandler
import gc
import os
import select
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any, NoReturn

from opsweep.isolation.child import STACK_SIGNAL, Link

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


class _Forker:
    def __init__(self, owner: int) -> None:
        self._owner = Connection(owner)
        self._files = socket.socket(fileno=os.dup(owner))
        self._children: dict[int, tuple[int, int]] = {}
        """By pid: the owner's key for the child, and the pipe that takes its exit code."""
        self._loaded: set[str] = set()
        self._woken, self._wake = os.pipe()

    def serve(self) -> None:
        # What a child leaves behind, even in a session of its own, then becomes this process's to end.
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        try:
            while True:
                ready, _, _ = select.select([self._owner.fileno(), self._woken], [], [])
                if self._woken in ready:
                    os.read(self._woken, 4096)
                    self._reap()
                else:
                    action, *arguments = self._owner.recv()
                    getattr(self, f"_{action}")(*arguments)
        except (EOFError, ConnectionError):
            pass
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self._end_all()

    def _prefer(self, *paths: str) -> None:
        sys.path[:] = dict.fromkeys([*paths, *sys.path])

    def _preload(self, *names: Any) -> None:
        gc.disable()  # imports make many objects and no garbage
        for name in names:
            if name not in self._loaded:
                self._loaded.add(name)
                # A child that needs it meets the same error, and reports it where it belongs.
                with contextlib.suppress(Exception):
                    if callable(loaded := resolve_name(name)):
                        loaded()
        gc.freeze()  # or each child's first collection copies every page
        gc.enable()

    def _fork(self, *arguments: Any) -> None:
        key, target, environment = arguments
        _, (exit_pipe, *files), _, _ = socket.recv_fds(self._files, 1, 8)
        sys.stdout.flush()
        if (pid := os.fork()) == 0:
            os.close(exit_pipe)
            self._become_child(target, environment, files)
        self._children[pid] = key, exit_pipe
        for file in files:
            os.close(file)

    def _become_child(self, target: str, environment: dict[str, str], files: list[int]) -> NoReturn:
        code = 1
        try:
            os.setsid()
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            self._owner.close()
            self._files.close()
            for file in (self._woken, self._wake, *(pipe for _, pipe in self._children.values())):
                os.close(file)
            os.environ.update(environment)
            link = Link(*files)
            faulthandler.enable()
            faulthandler.register(STACK_SIGNAL)
            resolve_name(target)(link)
            code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)

    def _signal(self, *arguments: Any) -> None:
        key, number = arguments
        for pid in [pid for pid, child in self._children.items() if child[0] == key]:
            os.kill(pid, number)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if pid in self._children:
                    _kill_group(pid)
                    _, exit_pipe = self._children.pop(pid)
                    with contextlib.suppress(BrokenPipeError):
                        os.write(exit_pipe, str(os.waitstatus_to_exitcode(status)).encode())
                    os.close(exit_pipe)

    def _end_all(self) -> None:
        for pid in self._children:
            os.kill(pid, signal.SIGKILL)
            _kill_group(pid)
        self._reap()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)  # raises when nothing is left, which spares the import
            import psutil

            for _ in range(100):  # a stray may be forking as it is killed
                if not (strays := psutil.Process().children(recursive=True)):
                    break
                for stray in strays:
                    with contextlib.suppress(psutil.Error):
                        stray.kill()
                psutil.wait_procs(strays, timeout=0.05)


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def main(owner: int) -> None:
    _Forker(owner).serve()
    os._exit(0)  # torch takes long to unload
