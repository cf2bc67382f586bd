"""What a generated test calls where it needs opsweep: for a model backend, or a module's own `run`."""

import os
from contextlib import closing
from typing import Any

from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InputError, Unsupported
from opsweep.isolation import Template
from opsweep.model import Outcome, Result, Task, Vector
from opsweep.modules import SweepFolder, find_folder
from opsweep.modules.folder import bundled_folder
from opsweep.runner import Executor, Job, Replayer
from opsweep.values import dumps, loads, vector_id


def replay(
    params: dict[str, Any] | str,
    *,
    data_seed: int,
    backend: str,
    device: str | None = None,
    module: str | None = None,
    sweeps: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
) -> None:
    """Run one vector, and raise unless it passes.

    Args:
        params: the values, or their stored text.
        module: the sweep module, in the folder `sweeps` or else among the bundled suites. A vector
            that names a catalog op needs none.
        timeout: run the module in a process of its own, so that a crash or a hang only fails the test.
    """
    __tracebackhide__ = True
    text, options = params if isinstance(params, str) else dumps(params), BackendOptions(device)
    outcome: Outcome | Result
    if module is None:
        if timeout is not None:
            raise InputError("a timeout needs a module")
        outcome = _without_module(loads(text), data_seed, backend, options)
    else:
        task = Task(Vector(vector_id(module, "", text), module, "", text), data_seed)
        outcome = _with_module(task, find_folder(sweeps or bundled_folder()), backend, options, timeout)
    if outcome.status == "NOT_RUN":
        raise Unsupported(f"the vector did not run: {outcome.message}")
    if outcome.status != "PASS":
        raise AssertionError(f"{outcome.message}\n{outcome.trace}".strip() or "the vector failed")


def _without_module(values: dict[str, Any], data_seed: int, name: str, options: BackendOptions) -> Outcome:
    from opsweep.trial import run_trial

    backend = get_backend(name, options)
    os.environ.update(backend.environment())
    backend.prepare()
    with backend.open() as device:
        return backend.finish(run_trial(values, data_seed, backend, device), device)


def _with_module(
    task: Task, folder: SweepFolder, backend: str, options: BackendOptions, timeout: float | None
) -> Result:
    __tracebackhide__ = True
    if timeout is not None:
        with Template() as template:
            replayer = Replayer(
                template, folder, task.vector.module, backend, options, timeout=timeout, workers=1
            )
            with closing(replayer):
                return replayer.run([task])[0]
    with closing(Executor(Job(folder, backend, options))) as executor:
        result = executor.run(task)
    if isinstance(executor.error, Exception):
        raise executor.error  # with its own frames, for --pdb
    return result
