"""The earlier calls that a failure needs. Each try has a fresh worker, which knows nothing of the last."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from msgspec import Struct

from opsweep.analysis.signature import signature
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InfrastructureError, OpsweepError
from opsweep.isolation import Template, call
from opsweep.model import Result, Task, Vector
from opsweep.model.failure import CALLS
from opsweep.modules import SweepFolder, load_sweep
from opsweep.runner import Replayer, Request
from opsweep.runner.executor import SETUP_TIMEOUT
from opsweep.store import Filter, Store
from opsweep.values import plain, vector_id

_CONFIRMATIONS = 3
"""A failure that comes and goes by chance must not be put down to state."""


class Finding(Struct, frozen=True):
    alone: Result
    """What the failing call gives as the first of its worker."""
    earlier: tuple[Task, ...] | None = None
    """The vectors that it needs before it; empty if its own calls do. None if nothing is needed, or helps."""
    doubt: str = ""
    """Why there is no sequence though it doesn't fail alone, or why the sequence may not be the shortest."""


class OutOfTime(OpsweepError):
    pass


def failing_call(result: Result) -> int:
    return (result.failure and result.failure.call) or 1


def has_a_past(result: Result) -> bool:
    """Whether the record knows of a call before the one that failed."""
    return failing_call(result) > 1 or bool({"after", "sequence"} & plain(result.extra or "{}").keys())


def is_alike(failure: Result, result: Result) -> bool:
    ours, theirs = signature(failure), signature(result)
    same = str(ours) == str(theirs) or (ours.about_values and theirs.about_values)
    return result.failed and same and failing_call(failure) == failing_call(result)


def ran_before(store: Store, result: Result) -> list[Task]:
    """What ran before it in its worker, oldest first. For a result of `shrink`, what that found."""
    extra = plain(result.extra or "{}")
    if "sequence" in extra:
        return [task_like(result, params, seed) for params, seed in extra["sequence"]]
    if "after" not in extra:
        return []
    ours = store.results(Filter(modules=(result.module,), run_ids=(result.run_id,)))
    links = {(each.vector_id, each.repeat): (each.vector, each.data_seed, each.extra) for each in ours}
    chain = []
    while link := links.pop(tuple(extra.get("after", ())), None):
        chain.append(Task(link[0], link[1] or 0))
        extra = plain(link[2] or "{}")
    return chain[::-1]


def task_like(result: Result, params: str, seed: int) -> Task:
    module, suite = result.module, result.suite
    return Task(Vector(vector_id(module, suite, params), module, suite, params), seed)


class Search:
    def __init__(self, replayer: Replayer, failure: Result, deadline: float) -> None:
        self._replayer, self._failure, self._deadline = replayer, failure, deadline
        self._task = Task(failure.vector, failure.data_seed or 0)

    def run(self, tasks: Sequence[Task], calls: tuple[int, ...] = CALLS) -> Result:
        hang = (self._failure.duration_ms or 0) / 1000 if self._failure.kind == "timeout" else 0
        if time.monotonic() + hang > self._deadline:
            raise OutOfTime("there was no time left to replay the vector")
        result = self._replayer.run_afresh(tasks, calls)
        if result.kind == "infrastructure":
            raise InfrastructureError(result.message)
        return result

    def alone(self, task: Task) -> Result:
        return self.run([task], (failing_call(self._failure),))

    def find(self, store: Store | None) -> Finding:
        alone = self.alone(self._task)
        if is_alike(self._failure, alone):
            return Finding(alone)
        chain = ran_before(store, self._failure) if store else []
        try:
            earlier = next((each for each in self._endings(chain) if self._fails(each)), None)
            if earlier is None:
                tried = (
                    f"after the {len(chain):,} vector(s) that ran before it"
                    if chain
                    else "with all its calls"
                )
                return Finding(
                    alone, None, f"Nor does it fail so {tried}." if has_a_past(self._failure) else ""
                )
            if not self._is_certain(earlier):
                return Finding(
                    alone, None, "It fails only now and then, on the same data after the same calls."
                )
        except OutOfTime:
            return Finding(alone, None, "There was no time left to try it after the calls before it.")
        return self._shortened(alone, earlier)

    def _fails(self, earlier: Sequence[Task]) -> bool:
        return is_alike(self._failure, self.run([*earlier, self._task]))

    def _endings(self, chain: list[Task]) -> Iterator[list[Task]]:
        """The latest vectors are the likeliest, and the cheapest to try."""
        if failing_call(self._failure) > 1:
            yield []
        for power in range((2 * len(chain) - 1).bit_length() if chain else 0):
            yield chain[-(2**power) :]

    def _is_certain(self, earlier: Sequence[Task]) -> bool:
        repeats = 1 if self._failure.kind == "timeout" else _CONFIRMATIONS
        return all(self._fails(earlier) for _ in range(repeats)) and not any(
            is_alike(self._failure, self.alone(self._task)) for _ in range(_CONFIRMATIONS)
        )

    def _shortened(self, alone: Result, earlier: list[Task]) -> Finding:
        """Drops ever smaller stretches, until no single vector can go."""
        size = len(earlier)
        try:
            while size > 1:
                size = (min(size, len(earlier)) + 1) // 2
                for start in reversed(range(0, len(earlier), size)):
                    rest = earlier[:start] + earlier[start + size :]
                    if rest and self._fails(rest):
                        earlier = rest
        except OutOfTime:
            return Finding(
                alone, tuple(earlier), "Time ran out, so a shorter sequence may do; `shrink` goes on."
            )
        return Finding(alone, tuple(earlier))


@contextmanager
def searching(
    template: Template, folder: SweepFolder, failure: Result, asked: Request, deadline: float
) -> Iterator[Search]:
    """`asked` is what the failure's run was asked for."""
    device = get_backend(failure.backend).replay_device(asked.device, failure.arch)
    options = BackendOptions(device, asked.watcher, asked.device_perf)
    replayer = Replayer(
        template, folder, failure.module, failure.backend, options, timeout=asked.timeout, workers=1
    )
    with closing(replayer):
        yield Search(replayer, failure, deadline)


def sequences_for(
    store: Store, template: Template, folder: SweepFolder, failures: Sequence[Result], seconds: float
) -> tuple[dict[Result, tuple[Task, ...]], list[str]]:
    """For each failure that needs other vectors before it, those. Then a line for each that is in doubt."""
    requests, deadline = Request.by_run(store), time.monotonic() + seconds
    found, doubts, worth_trying = {}, [], dict[tuple[str, str], bool]()
    for failure in (each for each in failures if each.failed and has_a_past(each)):
        key = failure.module, failure.backend
        try:
            if key not in worth_trying:
                worth_trying[key] = may_hold_state(template, folder, failure)
            if not worth_trying[key]:
                continue
            with searching(template, folder, failure, requests[failure.run_id], deadline) as search:
                finding = search.find(store)
        except OpsweepError as error:
            worth_trying[key] = False
            doubts.append(f"The tests of {failure.module} may lack earlier calls that they need: {error}.")
            continue
        if finding.earlier:
            found[failure] = finding.earlier
        elif finding.doubt:
            doubts.append(
                f"Vector {failure.vector_id} doesn't fail as it did when it runs alone. {finding.doubt}"
            )
    return found, doubts


def may_hold_state(template: Template, folder: SweepFolder, result: Result) -> bool:
    return call(template, _may_hold_state, folder, result.module, result.backend, timeout=SETUP_TIMEOUT)


def _may_hold_state(folder: SweepFolder, module: str, backend: str) -> bool:
    return load_sweep(folder, module).has_own_code or get_backend(backend).holds_state
