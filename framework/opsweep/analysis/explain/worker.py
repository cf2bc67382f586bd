"""In the worker: set up a result's module and backend, and explain it in the way that suits the module."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import cache

import torch
from msgspec.structs import replace

from opsweep import comparison, trial
from opsweep.analysis.explain import own_run, stages
from opsweep.analysis.explain.records import Explanation, disagreeing, how_it_ends
from opsweep.analysis.sequences import failing_call, is_alike
from opsweep.credentials import hide_secrets
from opsweep.errors import InputError, OpsweepError
from opsweep.memory.host_allocator import host_allocator
from opsweep.model import Result, Task
from opsweep.modules import SweepFolder, seed_everything
from opsweep.runner import Executor
from opsweep.runner.executor import SetupFailed
from opsweep.trial.calls import checks_of, draw_for, poison_of, seed_of, under_guard


def warm_up() -> None:
    comparison.warm_up()
    host_allocator()
    comparison.elementwise_errors(torch.ones(1), torch.ones(1), "float32")


def explain_here(
    folder: SweepFolder, results: list[Result], device: str | None
) -> list[Explanation | OpsweepError]:
    """The results share a backend and an architecture. It stops after one that may have left state behind."""
    answers: list[Explanation | OpsweepError] = []
    with ExitStack() as stack:

        @cache
        def executor(backend: str) -> Executor:
            where = (device, results[0].arch) if backend == results[0].backend else (None, "")
            return stack.enter_context(closing(Executor.for_replay(folder, backend, *where)))

        for result in results:
            try:
                found = _explain(executor, result)
                notes = tuple(map(hide_secrets, found.notes))
                answers.append(replace(found, summary=hide_secrets(found.summary), notes=notes))
            except OpsweepError as error:
                answers.append(InputError(f"can't explain vector {result.vector_id}: {error}"))
                break
            if (
                executor(result.backend).load(result.module).has_own_code
                or executor(result.backend).backend.holds_state
            ):
                break
    return answers


def _explain(executor_of: Callable[[str], Executor], result: Result) -> Explanation:
    executor, task = executor_of(result.backend), Task(result.vector, result.data_seed or 0)
    # A module may bind the library's names as it is imported, so the backend is prepared before that.
    with suppress(SetupFailed):
        executor.prepare()
    if executor.load(result.module).declarative:
        return _declarative(executor, task, result)
    if stand_in := executor.backend.stand_in:
        return own_run.with_a_stand_in(executor_of(stand_in), task, result)
    return own_run.with_its_comparison(executor, task, result)


def _declarative(executor: Executor, task: Task, result: Result) -> Explanation:
    sweep, backend, gave_nothing = (
        executor.load(result.module),
        executor.backend,
        result.kind in ("crash", "timeout"),
    )
    absent = None
    try:
        if not gave_nothing:
            executor.set_up(result.module)
    except SetupFailed as error:
        absent = error
    number = failing_call(result)
    seed_everything(seed_of(number, task.data_seed))
    call = draw_for(number, trial.plan(sweep.values(result.params), task.data_seed, sweep.module))
    perfect = stages.PerfectKernel(call, backend)
    if gave_nothing:
        return stages.without_values(perfect, own_run.what_happened(result))
    if absent:
        found = stages.without_device(perfect, result)
        return replace(found, notes=(*found.notes, f"The kernel was not replayed: {absent}"))
    if result.kind == "memory":
        replayed = executor.run(task, (number,))
        if not is_alike(result, replayed):
            return disagreeing(how_it_ends(replayed))
        return stages.without_values(perfect, f"It {replayed.message}")
    if "memory" in checks_of(sweep.module, backend):
        call = under_guard(call, poison_of(number))
    try:
        execution = trial.execute(call, backend, executor.device)
    except OpsweepError:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        what = f"raises {type(error).__name__}: {first_line}"
        return (
            stages.without_values(perfect, f"It {what}") if result.kind == "exception" else disagreeing(what)
        )
    return stages.split(perfect, execution, result)
