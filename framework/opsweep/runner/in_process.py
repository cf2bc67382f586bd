"""Running vectors in the calling process, where a debugger can stop in them. Nothing is timed or isolated."""

from collections.abc import Iterable, Iterator

from opsweep.model import Result, Task
from opsweep.runner.executor import Executor, SetupFailed
from opsweep.runner.job import Job


class InProcess:
    def __init__(self, job: Job) -> None:
        self._job, self._executor = job, Executor(job)

    def run(self, tasks: Iterable[Task]) -> Iterator[list[Result]]:
        failed: dict[str, str] = {}
        for task in tasks:
            module = task.vector.module
            if module not in failed:
                try:
                    yield [self._executor.run(task)]
                    continue
                except SetupFailed as failure:
                    failed[module] = str(failure)
            yield [self._job.not_run(task, failed[module], self._executor.backend.arch)]

    def close(self) -> None:
        self._executor.close()
