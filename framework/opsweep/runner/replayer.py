"""Running vectors of one module again and again, isolated and without a store, for the analyses."""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import closing

from msgspec.structs import replace

from opsweep.backends import BackendOptions
from opsweep.errors import InputError
from opsweep.generation import DeviceChoice, describe_modules
from opsweep.isolation import Template
from opsweep.model import Result, Task
from opsweep.model.failure import CALLS
from opsweep.modules import SweepFolder
from opsweep.runner.job import Job
from opsweep.runner.pool import Pool
from opsweep.runner.schedule import choose_backend
from opsweep.store.intake import with_storable_text


class Replayer:
    def __init__(
        self,
        template: Template,
        folder: SweepFolder,
        module: str,
        backend: str | None = None,
        options: BackendOptions | None = None,
        *,
        timeout: float | None = None,
        workers: int | None = None,
    ) -> None:
        described = describe_modules(
            folder, [module], template, choice=DeviceChoice(backend, options.device if options else None)
        )
        if described.errors:
            raise InputError(str(described.errors[0]))
        self.module = described.modules[module]
        self._job = Job(
            folder,
            choose_backend(backend, self.module, folder),
            options or BackendOptions(),
            preload=self.module.preload,
            timeout=timeout,
            revalidate=True,
            whole_machine=self.module.has_fixture,
        )
        self._template, self._pool = template, Pool(self._job, template, workers)

    def run(self, tasks: Iterable[Task]) -> list[Result]:
        """A result for each task, in their order. Two tasks of one vector must differ in `repeat`."""
        return _results(self._pool, list(tasks))

    def run_afresh(
        self, tasks: Sequence[Task], calls: tuple[int, ...] = CALLS, deadline: float = math.inf
    ) -> Result:
        """The result of the last task, when they run one after another in a new worker."""
        with closing(Pool(replace(self._job, calls=calls), self._template, 1)) as pool:
            return _results(
                pool, [replace(task, repeat=at) for at, task in enumerate(reversed(tasks))][::-1], deadline
            )[-1]

    def run_until(self, tasks: Iterable[Task], deadline: float) -> list[Result]:
        """Raises `TimeoutError` once `time.monotonic()` passes the deadline. Only `close` may follow that."""
        return _results(self._pool, list(tasks), deadline)

    def close(self) -> None:
        self._pool.close()


def _results(pool: Pool, tasks: list[Task], deadline: float = math.inf) -> list[Result]:
    found = {}
    for batch in pool.run(tasks):
        found.update({(each.vector_id, each.repeat): each for each in batch})
        if time.monotonic() > deadline:
            raise TimeoutError
    return list(with_storable_text([found[task.vector.id, task.repeat] for task in tasks]))
