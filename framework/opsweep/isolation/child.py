"""The two ends of a child process: `Child` in its owner, `Link` inside it.

They share a connection for orders and answers, a pipe for a stream of items that wakes nobody, a file for
the child's output, and a few numbers in memory, which the owner can still read after a crash.
"""

import fcntl
import io
import mmap
import os
import pickle
import select
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from opsweep.errors import InfrastructureError

STACK_SIGNAL = signal.SIGUSR2
_TAIL_BYTES = 8192
_MAX_OUTPUT_BYTES = 2**20
_SHARED_BYTES = 64
_PIPE_BYTES = 2**20


def _out_of_the_way(file: int) -> int:
    """Moves a descriptor above those that code which tidies up tends to close."""
    limit = min(os.sysconf("SC_OPEN_MAX"), 1024)
    moved = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, limit - 8)
    os.close(file)
    return moved


class Link:
    def __init__(self, connection: int, stream: int, output: int, shared: int) -> None:
        self.connection = Connection(_out_of_the_way(connection))
        self.shared = memoryview(mmap.mmap(shared, _SHARED_BYTES)).cast("d")
        self._stream = os.fdopen(_out_of_the_way(stream), "wb")
        self._output = _out_of_the_way(output)
        os.dup2(self._output, 1)
        os.dup2(self._output, 2)
        # `shared` stays open among the low numbers, to show whether anything has closed those.
        self._usual_files = select.poll()
        for file in (0, 1, 2, shared):
            self._usual_files.register(file, 0)
        for text in (sys.stdout, sys.stderr):
            assert isinstance(text, io.TextIOWrapper)
            text.reconfigure(line_buffering=True, errors="backslashreplace")

    def emit(self, item: Any) -> None:
        """Once this returns, the item reaches the owner even if the process dies."""
        data = pickle.dumps(item)
        self._stream.write(len(data).to_bytes(4, "big") + data)
        self._stream.flush()

    def files_intact(self) -> bool:
        """False once the standard streams, or descriptors wholesale, have been closed."""
        return not (self._usual_files.poll(0) or sys.__stdout__.closed or sys.__stderr__.closed)  # type: ignore[union-attr]

    def forget_output(self) -> None:
        if os.lseek(self._output, 0, os.SEEK_END):
            os.ftruncate(self._output, 0)


class Child:
    """`fork` gets the child's ends of the files; `send_signal` reaches it once it exists."""

    def __init__(self, fork: Callable[[list[int]], None], send_signal: Callable[[int], None]) -> None:
        self.send_signal = send_signal
        self.exit_code: int | None = None
        self.hung_up = False
        self._unread = b""
        self._earlier_output = b""
        ours, theirs = socket.socketpair()
        self.connection = Connection(ours.detach())
        self.exit_pipe, exit_end = os.pipe()
        self._stream, stream_end = os.pipe()
        os.set_blocking(self._stream, False)
        os.set_blocking(self.exit_pipe, False)
        if sys.platform == "linux":
            with suppress(PermissionError):  # a small pipe is only slower
                fcntl.fcntl(self._stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._output = tempfile.TemporaryFile("ab+")  # noqa: SIM115
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        with tempfile.TemporaryFile() as shared, theirs:
            shared.write(bytes(_SHARED_BYTES))
            shared.flush()
            self.shared = memoryview(mmap.mmap(shared.fileno(), _SHARED_BYTES)).cast("d")
            fork([exit_end, theirs.fileno(), stream_end, self._output.fileno(), shared.fileno()])
        os.close(exit_end)
        os.close(stream_end)

    def send(self, order: Any) -> None:
        with suppress(ConnectionError):  # `ended` tells of its death
            self.connection.send(order)

    def answers(self) -> list[Any]:
        found = []
        try:
            while self.connection.poll():
                found.append(self.connection.recv())
        except (EOFError, OSError):
            self.hung_up = True
        return found

    def items(self) -> list[Any]:
        """What the child has emitted since the last call."""
        data, items, start = self._unread, [], 0
        with suppress(BlockingIOError):
            data += os.read(self._stream, _PIPE_BYTES)
        while (end := start + 4 + int.from_bytes(data[start : start + 4], "big")) <= len(data):
            items.append(pickle.loads(data[start + 4 : end]))
            start = end
        self._unread = data[start:]
        return items

    def ended(self) -> bool:
        """Whether the child is gone. Calling this often also keeps its output from filling the disk."""
        if os.fstat(self._output.fileno()).st_size > _MAX_OUTPUT_BYTES:
            self._earlier_output = self._tail()
            os.ftruncate(self._output.fileno(), 0)
        if self.exit_code is None:
            with suppress(BlockingIOError):
                if not (code := os.read(self.exit_pipe, 16)):
                    raise InfrastructureError("the process that starts the workers has died")
                self.exit_code = int(code)
        return self.exit_code is not None

    def cause_of_death(self) -> str:
        assert self.exit_code is not None
        if self.exit_code >= 0:
            return f"exited with status {self.exit_code}"
        name = next((each.name for each in signal.Signals if each == -self.exit_code), -self.exit_code)
        meaning = (
            "out of memory, or killed from outside"
            if name == "SIGKILL"
            else signal.strsignal(-self.exit_code)
        )
        return f"died of {name} ({meaning})"

    def last_output(self) -> str:
        return (self._tail() or self._earlier_output).decode(errors="replace")

    def _tail(self) -> bytes:
        file = self._output.fileno()
        return os.pread(file, _TAIL_BYTES, max(0, os.fstat(file).st_size - _TAIL_BYTES))

    def close(self) -> None:
        if self.exit_code is None:
            self.send_signal(signal.SIGKILL)
        self.connection.close()
        self._output.close()
        os.close(self._stream)
        os.close(self.exit_pipe)
