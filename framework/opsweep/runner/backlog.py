"""The tasks that no worker has yet, by module, since a worker serves only one."""

from collections import deque
from collections.abc import Iterable, Iterator

from opsweep.model import Task


class Backlog:
    """It draws from its source only as far as it must."""

    def __init__(self, tasks: Iterable[Task] = ()) -> None:
        self._source: Iterator[Task] = iter(tasks)
        self._waiting: dict[str, deque[Task]] = {}
        self._drawing: str | None = None
        """The module of the task that was drawn last."""

    def put_back(self, tasks: list[Task]) -> None:
        """Tasks of one module, which are then its next."""
        if tasks:
            self._waiting.setdefault(tasks[0].vector.module, deque()).extendleft(reversed(tasks))

    def _draw(self) -> bool:
        if task := next(self._source, None):
            self._drawing = task.vector.module
            self._waiting.setdefault(self._drawing, deque()).append(task)
        return task is not None

    def count(self, limit: int) -> int:
        """How many tasks are left, up to the limit."""
        known = sum(map(len, self._waiting.values()))
        while known < limit and self._draw():
            known += 1
        return min(known, limit)

    def next_module(self) -> str | None:
        return next(iter(self._waiting)) if self.count(1) else None

    def take(self, module: str, count: int) -> list[Task]:
        self.count(1)
        waiting = self._waiting.pop(module, deque())
        batch = [waiting.popleft() for _ in range(min(count, len(waiting)))]
        if waiting:
            self._waiting = {module: waiting} | self._waiting
        while len(batch) < count and self._drawing == module and (task := next(self._source, None)):
            self._drawing = task.vector.module
            if self._drawing == module:
                batch.append(task)
            else:
                self._waiting.setdefault(self._drawing, deque()).append(task)
        return batch
