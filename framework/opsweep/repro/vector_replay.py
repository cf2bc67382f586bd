"""What a generated test calls where it needs opsweep: for a model backend, or a module's own `run`."""

import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from opsweep.backends import BackendOptions
from opsweep.errors import InputError, Unsupported
from opsweep.isolation import Template
from opsweep.model import Result, Task, Vector
from opsweep.modules import SweepFolder, find_folder
from opsweep.modules.folder import bundled_folder
from opsweep.runner import Executor, Replayer
from opsweep.values import dumps, vector_id


def replay(
    params: dict[str, Any] | str,
    *,
    data_seed: int,
    backend: str,
    device: str | None = None,
    module: str | None = None,
    sweeps: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    after: Sequence[tuple[dict[str, Any] | str, int]] = (),
) -> None:
    """Run one vector, and raise unless it passes.

    Args:
        params: the values, or their stored text.
        module: the sweep module, in the folder `sweeps` or else among the bundled suites. A vector
            that names a catalog op needs none.
        timeout: run the module in a process of its own, so that a crash or a hang only fails the test.
        after: the values and the data seed of each vector to run first. Their verdicts don't count.
    """
    __tracebackhide__ = True
    if module is None and timeout is not None:
        raise InputError("a timeout needs a module")
    tasks = []
    for values, seed in (*after, (params, data_seed)):
        text = values if isinstance(values, str) else dumps(values)
        tasks.append(Task(Vector(vector_id(module or "", "", text), module or "", "", text), seed))
    outcome = _run(tasks, find_folder(sweeps or bundled_folder()), backend, BackendOptions(device), timeout)
    if outcome.status == "NOT_RUN":
        raise Unsupported(f"the vector did not run: {outcome.message}")
    if outcome.status != "PASS":
        raise AssertionError(f"{outcome.message}\n{outcome.trace}".strip() or "the vector failed")


def _run(
    tasks: list[Task], folder: SweepFolder, backend: str, options: BackendOptions, timeout: float | None
) -> Result:
    __tracebackhide__ = True
    if timeout is not None:
        with Template() as template:
            replayer = Replayer(
                template, folder, tasks[0].vector.module, backend, options, timeout=timeout, workers=1
            )
            with closing(replayer):
                return replayer.run_afresh(tasks)
    with closing(Executor.for_replay(folder, backend, options.device)) as executor, executor.visiting():
        *_, result = map(executor.run, tasks)
    if isinstance(executor.error, Exception):
        raise executor.error  # with its own frames, for --pdb
    return result
