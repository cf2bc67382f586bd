"""With `--repeat`, telling a failure that its data causes from one that comes and goes."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from opsweep.model import Result, Task
from opsweep.runner.job import Workers
from opsweep.values import dumps, loads

RERUNS = 3


class Reruns:
    """Runs each vector's first failure again on the same data, and notes on it how often it failed again."""

    def __init__(self) -> None:
        self._failures: dict[str, Result] = {}

    def note(self, results: Iterable[Result]) -> None:
        for result in results:
            if result.failed and result.repeat < self._failures.setdefault(result.vector_id, result).repeat:
                self._failures[result.vector_id] = result

    def run(self, workers: Workers) -> Iterator[Result]:
        tasks = (
            Task(failure.vector, failure.data_seed or 0, repeat)
            for failure in self._failures.values()
            for repeat in range(1 if failure.kind == "timeout" else RERUNS)
        )
        runs, failed = Counter[str](), Counter[str]()
        for results in workers.run(tasks):
            runs.update(each.vector_id for each in results if each.status != "NOT_RUN")
            failed.update(each.vector_id for each in results if each.failed)
        for key, count in runs.items():
            failure = self._failures[key]
            extra = loads(failure.extra or "{}") | {"reruns": {"runs": count, "failed": failed[key]}}
            # Of two results with one identity, a store keeps the later.
            yield replace(failure, extra=dumps(extra), time=failure.time + 1e-3)
