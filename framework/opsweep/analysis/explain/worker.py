"""In the worker: set up a result's module and backend, and explain it in the way that suits the module."""

import os
from contextlib import ExitStack, suppress
from typing import Any

import torch
from msgspec.structs import replace

from opsweep import comparison, trial
from opsweep.analysis.explain import own_run, splitting
from opsweep.analysis.explain.records import Explanation
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InfrastructureError, InputError, OpsweepError
from opsweep.model import Result, Task
from opsweep.modules import Sweep, SweepFolder, load_sweep, seed_everything
from opsweep.runner import Executor, Job


def warm_up() -> None:
    comparison.warm_up()
    comparison.elementwise_errors(torch.ones(1), torch.ones(1), "float32")


def explain_here(
    folder: SweepFolder, results: list[Result], device: str | None
) -> list[Explanation | OpsweepError]:
    """The results share a backend and an architecture."""
    answers: list[Explanation | OpsweepError] = []
    with ExitStack() as stack:
        bench = _Bench(folder, results[0], device, stack)
        for result in results:
            try:
                answers.append(bench.explain(result))
            except OpsweepError as error:
                answers.append(InputError(f"can't explain vector {result.vector_id}: {error}"))
    return answers


class _Bench:
    def __init__(self, folder: SweepFolder, first: Result, device: str | None, stack: ExitStack) -> None:
        self._folder, self._stack, self._name = folder, stack, first.backend
        self._sweeps: dict[str, Sweep] = {}
        self._executors: dict[str, Executor] = {}
        self._device: list[Any] = []
        if first.backend == "tensix" or (device is None and first.arch == "cuda"):
            device = first.arch
        with suppress(InfrastructureError):  # Opening it says so again, where it is needed.
            device = next(iter(get_backend(first.backend, BackendOptions(device)).devices() or ()), device)
        self._options = BackendOptions(device)
        self._backend = get_backend(first.backend, self._options)
        os.environ.update(self._backend.environment())
        self._absent: Exception | None = None
        try:
            self._backend.prepare()
        except Exception as error:
            self._absent = error

    def explain(self, result: Result) -> Explanation:
        if result.module not in self._sweeps:
            self._sweeps[result.module] = load_sweep(self._folder, result.module)
        sweep, task = self._sweeps[result.module], Task(result.vector, result.data_seed or 0)
        if sweep.declarative:
            return self._declarative(sweep, task, result)
        if self._name in ("ttnn", "ttnn-cpu"):
            return own_run.with_golden_functions(self._executor("ttnn-cpu"), task, result)
        return own_run.with_its_comparison(self._executor(self._name), task, result)

    def _executor(self, backend: str) -> Executor:
        if backend not in self._executors:
            options = self._options if backend == self._name else BackendOptions()
            self._executors[backend] = Executor(Job(self._folder, backend, options))
            self._stack.callback(self._executors[backend].close)
        return self._executors[backend]

    def _declarative(self, sweep: Sweep, task: Task, result: Result) -> Explanation:
        seed_everything(task.data_seed)
        call = trial.draw(trial.plan(sweep.values(result.params), task.data_seed, sweep.module))
        if result.kind in ("crash", "timeout"):
            return splitting.without_values(call, self._backend, own_run.what_happened(result))
        try:
            if not (self._device or self._absent):
                self._device = [self._stack.enter_context(self._backend.open())]
        except Exception as error:
            self._absent = error
        if self._absent:
            found = splitting.without_device(call, self._backend, result)
            return replace(found, notes=(*found.notes, f"The kernel was not replayed: {self._absent}"))
        try:
            actual = trial.execute(call, self._backend, self._device[0])
        except OpsweepError:
            raise
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            return splitting.without_values(
                call, self._backend, f"It raises {type(error).__name__}: {first_line}"
            )
        return splitting.split(call, self._backend, actual, result)
