"""Running vectors in the calling process, where a debugger can stop in them. Nothing is timed."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from opsweep.model import Result, Task
from opsweep.runner.executor import Executor, SetupFailed
from opsweep.runner.job import Job


class InProcess:
    def __init__(self, job: Job) -> None:
        self._job, self._executor = job, Executor(job)

    def run(self, tasks: Iterable[Task]) -> Iterator[list[Result]]:
        for _, of_one_module in groupby(tasks, lambda task: task.vector.module):
            with self._executor.visiting():
                yield from self._run_module(of_one_module)

    def _run_module(self, tasks: Iterable[Task]) -> Iterator[list[Result]]:
        failed = None
        for task in tasks:
            if failed is None:
                try:
                    yield [self._executor.run(task)]
                    continue
                except SetupFailed as failure:
                    failed = str(failure)
            yield [self._job.not_run(task, failed, self._executor.backend.arch)]

    def close(self) -> None:
        self._executor.close()
