"""Running vectors in the calling process, where a debugger can stop in them. Nothing is timed or isolated."""

from collections.abc import Iterable, Iterator

from opsweep.model import Outcome, Result, Task
from opsweep.runner.executor import Executor, SetupFailed
from opsweep.runner.job import Job


class InProcess:
    def __init__(self, job: Job) -> None:
        self._job, self._executor = job, Executor(job)

    def run(self, tasks: Iterable[Task]) -> Iterator[list[Result]]:
        failed: dict[str, str] = {}
        for task in tasks:
            module = task.vector.module
            if module not in failed or task.vector.invalid is not None:
                try:
                    yield [self._executor.run(task)]
                    continue
                except SetupFailed as failure:
                    failed[module] = str(failure)
            outcome = Outcome("NOT_RUN", "infrastructure", failed[module])
            yield [self._job.result(task, outcome, self._executor.backend.arch)]

    def close(self) -> None:
        self._executor.close()
