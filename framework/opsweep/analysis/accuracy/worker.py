"""The inside of a process that measures batches of inputs."""

import time
from typing import NamedTuple

from opsweep.analysis.accuracy.cells import Layout
from opsweep.analysis.subject import opened
from opsweep.isolation import Link
from opsweep.isolation.calls import failure_of

SINCE, STAGE, LOW, HIGH, DONE = range(5)
"""The numbers in shared memory: when the step under way began (0 while idle), which it is, the range of the
first input that it works on, and how many inputs this worker has measured."""
STAGES = ("setup", "reference", "op")


class Ready(NamedTuple):
    layout: Layout
    backend: str
    has_fixture: bool


def serve(link: Link) -> None:
    """It gets a subject and a scope, and then batches until None. Each has an answer, or an error."""
    shared = link.shared

    def watch(stage: str, low: float, high: float) -> None:
        shared[SINCE], shared[STAGE], shared[LOW], shared[HIGH] = (
            time.monotonic(),
            STAGES.index(stage),
            low,
            high,
        )

    def advance(count: int) -> None:
        shared[DONE] += count

    subject, scope = link.connection.recv()
    watch("setup", 0, 0)
    try:
        with opened(subject) as setup:
            import torch

            from opsweep.analysis.accuracy.meter import Meter

            meter = Meter(setup, scope, watch)
            answer: object = Ready(
                meter.layout, setup.backend.name, hasattr(setup.module, "mesh_device_fixture")
            )
            while True:
                watch("setup", 0, 0)
                shared[SINCE] = 0
                link.connection.send(answer)
                if (order := link.connection.recv()) is None:
                    break
                ranks, threads = order
                torch.set_num_threads(threads)
                answer = *meter.measure(ranks, advance), meter.describe()
    except Exception as error:
        link.connection.send(failure_of(error))
