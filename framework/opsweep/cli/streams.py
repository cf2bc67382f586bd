"""Standard streams that outlast their readers, so that a command ends with its own exit status."""

import io
import os
import sys
from typing import Any


class _Outlet(io.FileIO):
    reader_left = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:  # the reader, such as `head`, has all it wants
            self.reader_left = True
            return len(data)


_outlets: dict[str, _Outlet] = {}


def guard_streams() -> None:
    # A closed one's number would go to the next file that is opened, such as the store.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdin = sys.stdin or io.StringIO()
    for number, name in enumerate(["stdout", "stderr"], 1):
        if (stream := getattr(sys, name)) is getattr(sys, f"__{name}__"):
            outlet = _outlets[name] = _Outlet(number, "w", closefd=False)
            guarded = io.TextIOWrapper(
                io.BufferedWriter(outlet),
                stream.encoding if stream else "utf-8",
                "backslashreplace",
                line_buffering=bool(stream and (stream.line_buffering or stream.write_through)),
            )
            setattr(sys, name, guarded)


def stdout_is_read() -> bool:
    return "stdout" not in _outlets or not _outlets["stdout"].reader_left
