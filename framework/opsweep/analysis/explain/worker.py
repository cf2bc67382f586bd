"""In the worker: set up a result's module and backend, and explain it in the way that suits the module."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import cache
from typing import get_args

import torch
from msgspec.structs import replace

from opsweep import comparison, trial
from opsweep.analysis.explain import conclusions, own_run, stages
from opsweep.analysis.explain.records import Explanation
from opsweep.analysis.sequences import failing_call, is_alike
from opsweep.errors import OpsweepError
from opsweep.memory.host_allocator import host_allocator
from opsweep.model import Result, Task
from opsweep.model.outcome import Source
from opsweep.modules import SweepFolder, seed_everything
from opsweep.runner import Executor
from opsweep.runner.executor import SetupFailed
from opsweep.trial.calls import checks_of, draw_for, poison_of, seed_of, under_guard

_FRESH_SEEDS = (0, 1, 2)


def warm_up() -> None:
    comparison.warm_up()
    host_allocator()
    comparison.elementwise_errors(torch.ones(1), torch.ones(1), "float32")


def explain_here(folder: SweepFolder, results: list[Result], device: str | None) -> list[Explanation]:
    """The results share a backend and an architecture. It stops after one that may have left state behind."""
    answers = []
    with ExitStack() as stack:

        @cache
        def executor(backend: str) -> Executor:
            where = (device, results[0].arch) if backend == results[0].backend else (None, "")
            return stack.enter_context(closing(Executor.for_replay(folder, backend, *where)))

        for result in results:
            try:
                if result.data_seed is None:
                    answers.append(_on_fresh_data(executor, result))
                else:
                    answers.append(_explain(executor, result, result.data_seed))
            except OpsweepError as error:
                answers.append(conclusions.not_replayed(result, error))
                break
            used = executor(result.backend)
            if used.load(result.module).has_own_code or used.backend.holds_state:
                break
    return answers


def _on_fresh_data(executor_of: Callable[[str], Executor], result: Result) -> Explanation:
    """tt-metal records no seed. The formats are the cause only if they are on any data."""
    found = _explain(executor_of, result, _FRESH_SEEDS[0])
    if found.cause in get_args(Source):
        for seed in _FRESH_SEEDS[1:]:
            if _explain(executor_of, result, seed).cause != found.cause:
                summary = f"On some data the cause is {found.cause}, but not on all."
                found = Explanation("unknown", summary, None, reproduced=None)
                break
    return replace(found, notes=(*found.notes, "No data seed is on record, so the inputs were drawn afresh."))


def _explain(executor_of: Callable[[str], Executor], result: Result, seed: int) -> Explanation:
    executor, task = executor_of(result.backend), Task(result.vector, seed)
    # A module may bind the library's names as it is imported, so the backend is prepared before that.
    with suppress(SetupFailed):
        executor.prepare()
    sweep, backend = executor.load(result.module), executor.backend
    if not sweep.declarative:
        if backend.stand_in:
            return own_run.with_a_stand_in(executor_of(backend.stand_in), task, result)
        return own_run.with_its_comparison(executor, task, result)
    found = _declarative(executor, task, result)
    if found.cause == "kernel" and not (backend.runs_kernels or hasattr(sweep.module, "kernel")):
        summary = f"No kernel ran: {backend.name} is a model, and its op fails where the reference doesn't."
        return replace(found, cause="unknown", summary=summary)
    return found


def _declarative(executor: Executor, task: Task, result: Result) -> Explanation:
    sweep, backend, number = executor.load(result.module), executor.backend, failing_call(result)
    absent, replays = None, not conclusions.ends_its_worker(result)
    try:
        if replays:
            executor.set_up(result.module)
    except SetupFailed as error:
        absent, replays = error, False
    if replays and result.kind != "mismatch":
        replayed = executor.run(task, (number,))
        if not is_alike(result, replayed):
            return conclusions.disagreeing(result, replayed)
        if found := conclusions.slip_of_the_module(executor.error, sweep.module):
            return found
    seed_everything(seed_of(number, task.data_seed))
    call = draw_for(number, trial.plan(sweep.values(result.params), task.data_seed, sweep.module))
    perfect = stages.PerfectKernel(call, backend)
    if result.kind != "mismatch":
        found = conclusions.gave_no_values(perfect.passes, conclusions.what_happened(result))
        return replace(found, reproduced=replays or None)
    if absent:
        return replace(stages.without_device(perfect, result), reproduced=None)
    if "memory" in checks_of(sweep.module, backend):
        call = under_guard(call, poison_of(number))
    try:
        execution = trial.execute(call, backend, executor.device)
    except Exception:
        return conclusions.disagreeing(result, executor.run(task, (number,)))
    return stages.split(perfect, execution, result)
