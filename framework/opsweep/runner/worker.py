"""The inside of a worker process.

It gets its job, says that it is ready, and then takes batches of one module's tasks. Each result is emitted
before the next vector starts, and shared memory always says what is under way, so a death is never put down
to the wrong vector.
"""

import os
import sys
import time
from enum import Enum, auto

import psutil
from msgspec.structs import astuple

from opsweep.isolation import Link
from opsweep.model import Task, Vector
from opsweep.runner.activity import Activity
from opsweep.runner.executor import SETUP_TIMEOUT, Executor, SetupFailed

DEADLINE, ALLOWED, ACTIVITY, SERIAL, CALL, PID = range(6)
"""The numbers in shared memory. SERIAL counts the tasks that this worker has begun."""
BATCH_SECONDS = 0.2
"""After this long a worker hands back the rest of its batch, so that slow vectors spread over the pool."""


class Signal(Enum):
    READY = auto()
    WORN = auto()
    """The worker is no longer fit to run vectors, through no fault of the next one."""
    BROKEN = auto()
    """The same, and its device needs a reset."""


def _own_memory(process: psutil.Process) -> int:
    """Without the libraries' code, which all workers share."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def serve(link: Link) -> None:
    job, threads, memory_share = link.connection.recv()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    shared = link.shared
    shared[PID] = os.getpid()

    def watch(activity: Activity, seconds: float, call: int = 1) -> None:
        shared[DEADLINE] = time.monotonic() + seconds if activity else 0
        shared[ALLOWED] = seconds
        shared[ACTIVITY] = activity
        shared[CALL] = call

    executor, process = Executor(job, watch), psutil.Process()
    memory_limit = _own_memory(process) + memory_share
    answer: Signal | SetupFailed = Signal.READY
    while answer is Signal.READY:
        link.connection.send(answer)
        if (batch := link.connection.recv()) is None:
            break
        end = time.monotonic() + BATCH_SECONDS
        for *vector, data_seed, repeat in batch:
            link.forget_output()
            shared[SERIAL] += 1
            try:
                result = executor.run(Task(Vector(*vector), data_seed, repeat))
            except SetupFailed as failure:
                answer = failure
                break
            try:
                link.emit(astuple(result))
            except OSError:
                watch(Activity.KERNEL, SETUP_TIMEOUT)  # It closed even this, so the death is the vector's.
                raise
            if not link.files_intact():
                answer = Signal.WORN
            if result.failure and result.failure.symptom == "out_of_bounds":  # It may have passed the band.
                answer = Signal.WORN
            if executor.needs_reset:
                answer = Signal.BROKEN
            if answer is not Signal.READY or time.monotonic() > end:
                break
        # Leaks must not add up until the system kills a later, innocent vector.
        if answer is Signal.READY and _own_memory(process) > memory_limit:
            answer = Signal.WORN
    else:
        link.connection.send(answer)
    if answer is not Signal.BROKEN:  # closing a broken device may hang
        executor.close()
