"""Trying simpler vectors until none fails as the original does."""

import inspect
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from opsweep import query
from opsweep.analysis.explain import Earlier, explain_all
from opsweep.analysis.sequences import OutOfTime, Search, has_a_past, is_alike, searching, task_like
from opsweep.analysis.shrink.simpler import Params, Simplifier
from opsweep.analysis.signature import INACCURATE, judged_by_pcc, quote, signature
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InfrastructureError, InputError
from opsweep.isolation import Template, call
from opsweep.model import Result, Task, Vector
from opsweep.modules import SweepFolder, load_sweep
from opsweep.runner import Replayer, Request
from opsweep.runner.executor import SETUP_TIMEOUT
from opsweep.store import Store
from opsweep.values import data_seed, dumps, plain

TRIES, SECONDS = 1000, 300.0
_SEEDS = 3
"""For a wrong result. A smaller tensor holds other values, and may need another seed to hit a bad one."""
_REPLAYS = 5
_AXIS_VALUES = 200


class Shrunk(Struct, frozen=True):
    original: Result
    result: Result
    """Of the simplest vector that failed in the same way."""
    tries: int
    stopped: str
    """`minimal`, `tries` or `time`."""
    cause: str | None
    sequence: tuple[Earlier, ...] = ()
    """For the cause `state`, the other vectors that must run before it."""

    def record(self) -> dict[str, Any]:
        whole = query.result_record(self.result)
        names = (
            "vector_id",
            "module",
            "suite",
            "params",
            "backend",
            "data_seed",
            "status",
            "kind",
            "message",
        )
        return {name: whole[name] for name in names} | {
            "cause": self.cause,
            "sequence": to_builtins(list(self.sequence)),
            "original_vector_id": self.original.vector_id,
            "original_params": plain(self.original.params),
            "tries": self.tries,
            "stopped": self.stopped,
        }


def shrink(
    store: Store,
    template: Template,
    folder: SweepFolder,
    failure: Result,
    *,
    device: str | None = None,
    timeout: float | None = None,
    tries: int = TRIES,
    seconds: float = SECONDS,
) -> Shrunk:
    """Find the simplest vector that fails with the same signature and cause, and store it."""
    deadline = time.monotonic() + seconds
    asked = Request.by_run(store)[failure.run_id]
    asked = replace(asked, device=device or asked.device, timeout=timeout or asked.timeout)
    with ExitStack() as stack:
        search = stack.enter_context(searching(template, folder, failure, asked, deadline))
        earlier = None
        with suppress(OutOfTime):
            earlier = search.find(store).earlier if has_a_past(failure) else None
        judge: _Judge | _SequenceJudge
        if earlier is None:
            options = BackendOptions(asked.device, asked.watcher, asked.device_perf)
            judge = stack.enter_context(closing(_Judge(template, folder, failure, options, asked.timeout)))
            best = judge.confirm()
        else:
            judge, best = _SequenceJudge(search, failure), failure
        axes, counts = call(template, _axis_values, folder, failure.module, timeout=SETUP_TIMEOUT)
        simplifier, seen, stopped = Simplifier(axes, counts), set[tuple[Task, ...]](), ""
        tasks = (*(earlier or ()), Task(best.vector, best.data_seed or 0))
        while not stopped:
            for candidate in _simpler(simplifier, failure, tasks):
                if candidate in seen:
                    continue
                if len(seen) >= tries or time.monotonic() > deadline:
                    stopped = "tries" if len(seen) >= tries else "time"
                    break
                seen.add(candidate)
                if result := judge.attempt(candidate):
                    best, tasks = result, (*candidate[:-1], Task(result.vector, result.data_seed or 0))
                    break
            else:
                stopped = "minimal"
    extra = {"shrunk_from": plain(failure.extra or "{}").get("shrunk_from", failure.vector_id)}
    if tasks[:-1]:
        extra["sequence"] = [[each.vector.params, each.data_seed] for each in tasks[:-1]]
    best = replace(best, run_id=failure.run_id, tag=failure.tag, extra=dumps(extra))
    if best.vector_id != failure.vector_id:
        query.put_shrunk(store, best)
    return Shrunk(failure, best, len(seen), stopped, judge.cause, tuple(map(Earlier.of, tasks[:-1])))


def _simpler(simplifier: Simplifier, failure: Result, tasks: tuple[Task, ...]) -> Iterator[tuple[Task, ...]]:
    """Simpler sequences. The last task is the one that fails, and usually the only one."""
    values: list[Params] = [json.loads(each.vector.params) for each in tasks]

    def changed(at: int, params: Params) -> Task:
        if params == values[at]:
            return tasks[at]
        return task_like(failure, json.dumps(params, separators=(",", ":")), tasks[at].data_seed)

    for at in range(len(tasks) - 1):
        yield tasks[:at] + tasks[at + 1 :]
    for at in reversed(range(len(tasks))):
        for candidate in simplifier.candidates(values[at]):
            # Only a like vector hits a cache, so values that agree change together.
            yield tuple(
                changed(other, candidate if other == at else _following(each, values[at], candidate))
                for other, each in enumerate(values)
            )
            yield (*tasks[:at], changed(at, candidate), *tasks[at + 1 :])


def _following(params: Params, old: Params, new: Params) -> Params:
    return {name: new.get(name, value) if old.get(name) == value else value for name, value in params.items()}


class _SequenceJudge:
    """Says whether a vector fails after others as the original does, and not alone."""

    cause: str | None = "state"

    def __init__(self, search: Search, failure: Result) -> None:
        self._search, self._failure = search, failure

    def attempt(self, tasks: tuple[Task, ...]) -> Result | None:
        with suppress(OutOfTime):
            result = self._search.run(tasks)
            if is_alike(self._failure, result) and not is_alike(self._failure, self._search.alone(tasks[-1])):
                return result
        return None


def _axis_values(folder: SweepFolder, module: str) -> tuple[dict[str, list[Any]], list[str]]:
    """Each axis's values, and the axes whose whole numbers are sizes.

    Over all the module's suites, since one of known failures holds few of the plain values.
    """
    sweep, values = load_sweep(folder, module), dict[str, list[Any]]()
    for axes in sweep.suites.values():
        for axis in () if isinstance(axes, InputError) else axes:
            for index in range(len(axis.values[:_AXIS_VALUES])):
                chosen: Params = json.loads(f"{{{axis.choice(index)[0]}}}")
                for name, value in chosen.items():
                    if value not in values.setdefault(name, []):
                        values[name].append(value)
    if not sweep.declarative:
        return values, list(values)
    inputs = getattr(sweep.module, "inputs", None)
    return values, list(inspect.signature(inputs).parameters) if callable(inputs) else []


class _Judge:
    """Says whether a vector fails as the original does."""

    def __init__(
        self,
        template: Template,
        folder: SweepFolder,
        failure: Result,
        options: BackendOptions,
        timeout: float | None,
    ) -> None:
        self._template, self._folder, self._failure = template, folder, failure
        self._options, self._timeout = options, timeout
        self._holds_device = get_backend(failure.backend, options).devices() is not None
        self._replayer: Replayer | None = None
        self.cause: str | None = None

    def confirm(self) -> Result:
        """The original failure again, or an error that says what happens now."""
        failure = self._failure
        seed = data_seed(failure.vector_id, 0) if failure.data_seed is None else failure.data_seed
        for _ in range(_REPLAYS):
            result = self._run(failure.vector, seed)
            if self._is_alike(result):
                self.cause = self._cause_of(result)
                return result
            if result.status not in ("PASS", "XPASS"):
                break
        now = f"passes, {_REPLAYS} times in a row"
        if result.failed or result.status == "NOT_RUN":
            now = f'{"fails with" if result.failed else "is not run:"} "{quote(result.message, 200)}"'
        raise InputError(
            f'vector {failure.vector_id} failed with "{quote(failure.message)}", and now {now}\n'
            f"module {failure.module} or its op has changed since the run, "
            "or the failure is flaky; run it again"
        )

    def attempt(self, tasks: tuple[Task, ...]) -> Result | None:
        vector, seed = tasks[0].vector, tasks[0].data_seed
        for repeat in range(_SEEDS if self._failure.kind == "mismatch" else 1):
            result = self._run(vector, data_seed(vector.id, 0, repeat) if repeat else seed)
            if self._is_alike(result) and self.cause is None and has_a_past(result):
                # It may have failed for what the tries before it left behind. A cause has its own worker.
                self.close()
                result = self._run(vector, result.data_seed or 0)
            if self._is_alike(result):
                # Many faults make a result inaccurate: a narrower bfloat8_b tensor may fail by its padding.
                return result if self.cause is None or self._cause_of(result) == self.cause else None
            if result.status not in ("PASS", "XPASS") and result.kind not in ("mismatch", "memory"):
                break
        return None

    def _is_alike(self, result: Result) -> bool:
        ours, theirs = signature(self._failure), signature(result)
        if ours.text == INACCURATE and judged_by_pcc(self._failure) != judged_by_pcc(result):
            return False  # one element has no PCC, and fails by another measure
        # An imported failure has no traceback, and so no place.
        return result.failed and str(ours) == str(theirs) and ours.place in ("", theirs.place)

    def _run(self, vector: Vector, seed: int) -> Result:
        self._replayer = self._replayer or Replayer(
            self._template,
            self._folder,
            vector.module,
            self._failure.backend,
            self._options,
            timeout=self._timeout,
            workers=1,
        )
        (result,) = self._replayer.run([Task(vector, seed)])
        if result.kind == "infrastructure":
            raise InfrastructureError(f"can't go on shrinking: {result.message}")
        return result

    def _cause_of(self, result: Result) -> str | None:
        if not signature(result).about_values:
            return None
        if self._holds_device:
            self.close()
        (answer,) = explain_all(self._template, self._folder, [result], self._options.device)
        return answer.cause

    def close(self) -> None:
        if self._replayer:
            self._replayer.close()
        self._replayer = None
