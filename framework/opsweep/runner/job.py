"""What all the workers of one pool have in common, and how an outcome becomes a result."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from msgspec import Struct

from opsweep.backends import BackendOptions
from opsweep.model import METRICS, Comparison, Outcome, Result, Task
from opsweep.model.failure import CALLS
from opsweep.model.outcome import STOPPED
from opsweep.modules import SweepFolder
from opsweep.values import dumps

MAX_MESSAGE = 4000
MAX_TRACE = 16000
_NO_FIGURES = Comparison(True)
_PER_OUTPUT = [name for name in Comparison.__struct_fields__ if name in METRICS or name == "passed"]


class Job(Struct, frozen=True):
    folder: SweepFolder
    backend: str
    options: BackendOptions = BackendOptions()
    run_id: str = ""
    tag: str = ""
    preload: tuple[str, ...] = ()
    timeout: float | None = None
    """Replaces each module's own."""
    perf: bool = False
    """Run each vector once to warm up, before the time that counts."""
    skip_on_timeout: bool = False
    revalidate: bool = False
    """Ask `invalidate_vector` again, for vectors that didn't just come from their suite."""
    whole_machine: bool = False
    """One worker, tied to no device: its modules open the devices themselves."""
    calls: tuple[int, ...] = CALLS
    """Those that each vector makes of a kernel that may hold state."""

    def result(
        self,
        task: Task,
        outcome: Outcome,
        arch: str,
        seconds: float = 0.0,
        after: tuple[str, int] | None = None,
    ) -> Result:
        """`after` is the id and the repeat of the vector that ran before it in its process."""
        vector, outputs, extra = task.vector, outcome.outputs, outcome.extra
        if len(outputs) > 1:
            per_output = [{name: getattr(each, name) for name in _PER_OUTPUT} for each in outputs]
            extra = {**(extra or {}), "outputs": per_output}
        figures = _worst(outputs) if len(outputs) > 1 else outputs[0] if outputs else _NO_FIGURES
        return Result(
            self.run_id,
            vector.id,
            task.repeat,
            vector.module,
            vector.suite,
            self.tag,
            vector.params,
            self.backend,
            arch,
            outcome.status,
            outcome.kind,
            task.data_seed,
            time.time(),
            seconds * 1e3,
            _cut(outcome.message, MAX_MESSAGE),
            _cut(outcome.trace, MAX_TRACE),
            figures.pcc,
            figures.atol,
            figures.rtol,
            figures.ulp,
            figures.floor_pcc,
            figures.limited,
            outcome.e2e_ms,
            _extra(extra, after),
            outcome.failure or STOPPED.get(outcome.kind),
        )

    def not_run(self, task: Task, why: str, arch: str) -> Result:
        """The result for a task that no worker can take."""
        if task.vector.invalid is not None:
            return self.result(task, Outcome("NOT_RUN", "invalid", task.vector.invalid), arch)
        message, _, trace = why.partition("\n")
        return self.result(task, Outcome("NOT_RUN", "infrastructure", message, trace), arch)


class Workers(Protocol):
    """Whatever runs a job's tasks: a pool of processes, this process, or a cluster."""

    def run(self, tasks: Iterable[Task]) -> Iterator[list[Result]]:
        """Exactly one result a task, in batches and in any order. Tasks are drawn as they are needed."""

    def close(self) -> None: ...


def _extra(extra: dict[str, Any] | None, after: tuple[str, int] | None) -> str:
    if after is None:
        return dumps(extra) if extra else ""
    if extra:
        return dumps({**extra, "after": list(after)})
    return f'{{"after":["{after[0]}",{after[1]}]}}'  # as `dumps` would, which most results can't afford


def _worst(outputs: tuple[Comparison, ...]) -> Comparison:
    def pick(name: str, choose: Any) -> Any:
        known = [figure for each in outputs if (figure := getattr(each, name)) is not None]
        return next((figure for figure in known if figure != figure), choose(known, default=None))

    lowest = {name: pick(name, min) for name in ("passed", "pcc", "floor_pcc")}
    return Comparison(**lowest, **{name: pick(name, max) for name in ("atol", "rtol", "ulp", "limited")})


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-limit // 2 :]}"
