"""The actor on each node."""

import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace
from ray._private.state import available_resources_per_node

import opsweep
from opsweep.errors import InfrastructureError
from opsweep.isolation import Template
from opsweep.model import Result, Task
from opsweep.runner.cluster.code_archive import CodeArchive
from opsweep.runner.job import Job
from opsweep.runner.pool import Pool

_TURN_SECONDS = 0.2


class _Inbox(deque[Task]):
    """Unlike a generator, it goes on after it has run dry."""

    def __iter__(self) -> Iterator[Task]:
        return self

    def __next__(self) -> Task:
        if not self:
            raise StopIteration
        return self.popleft()


def free_units(resource: str) -> dict[str, int]:
    """What no job holds, by node. It runs in the cluster, since a `ray://` client can't ask this."""
    return {node: int(free.get(resource, 0)) for node, free in available_resources_per_node().items()}


class Node:
    def start(self, version: str, job: Job, code: CodeArchive, workers: int) -> None:
        if version != opsweep.__version__:
            raise InfrastructureError(f"it has opsweep {opsweep.__version__}, and the controller {version}")
        self._open = ExitStack()
        job = replace(job, folder=code.unpack(Path(self._open.enter_context(tempfile.TemporaryDirectory()))))
        template = self._open.enter_context(Template())
        self._pool = self._open.enter_context(closing(Pool(job, template, workers)))
        self._inbox = _Inbox()
        self._turns: Iterator[list[Result]] | None = None

    def exchange(self, tasks: list[Task]) -> tuple[list[Result], str | None]:
        """Take more tasks and work for a moment. Returns new results, and why the node is dead if it is."""
        self._inbox.extend(tasks)
        self._turns = self._turns or self._pool.run(self._inbox)
        results, end = [], time.monotonic() + _TURN_SECONDS
        for batch in self._turns:
            results += batch
            if time.monotonic() > end:
                break
        else:
            self._turns = None
        return results, self._pool.why_dead

    def stop(self) -> None:
        self._open.close()
