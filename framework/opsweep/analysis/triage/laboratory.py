"""Running triage's trials, in the workers that run any vector, and within a budget. Nothing is stored."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from opsweep.analysis.triage.experiment import tested
from opsweep.analysis.triage.faults import Fault, Finding
from opsweep.analysis.triage.groups import example_of
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InfrastructureError, OpsweepError
from opsweep.isolation import Template
from opsweep.model import Result, Task, Vector
from opsweep.modules import SweepFolder
from opsweep.runner import Replayer, Request
from opsweep.store import Store
from opsweep.values import data_seed, vector_id

SECONDS = 30.0
_STARTUP_SECONDS = 60.0
_LEAST_TIMEOUT = 5.0


class Laboratory:
    """`seconds` is for all the faults together. Each may take half of what is left."""

    def __init__(
        self, store: Store, template: Template, folder: SweepFolder, seconds: float = SECONDS
    ) -> None:
        self._requests, self._template, self._folder = Request.by_run(store), template, folder
        self._left, self._least = seconds, seconds / 20
        self._started = False

    def __call__(self, fault: Fault) -> Fault:
        if self._left < self._least:
            return replace(fault, finding=Finding(doubt="there was no time left for trials"))
        example, start = example_of(fault, fault.rule), time.monotonic()
        deadline = None

        def run(vectors: Sequence[tuple[str, int | None]]) -> list[Result]:
            nonlocal deadline, start
            tasks = [_task(example, params, seed) for params, seed in vectors]
            try:
                results = replayer.run_until(tasks, deadline or time.monotonic() + _STARTUP_SECONDS)
            except TimeoutError:
                raise InfrastructureError("the time for trials ran out") from None
            if deadline is None:
                # The first import of torch is no trial's doing.
                start, self._started = start if self._started else time.monotonic(), True
                deadline = time.monotonic() + self._left / 2
            return results

        try:
            with closing(replayer := self._replayer(fault, example)):
                return tested(fault, example, run)
        except OpsweepError as error:
            return replace(fault, finding=Finding(doubt=f"nothing could be run: {error}".partition("\n")[0]))
        finally:
            self._left -= time.monotonic() - start

    def _replayer(self, fault: Fault, example: Result) -> Replayer:
        asked = self._requests[example.run_id]
        device = get_backend(example.backend).replay_device(asked.device, example.arch)
        # A trial that hangs must not take the whole budget, but one that is compiled first needs its time.
        slowest = max(
            (each.duration_ms for each in fault.evidence.results if each.kind != "timeout"), default=0
        )
        timeout = asked.timeout or max(_LEAST_TIMEOUT, slowest / 100)
        if example.kind == "timeout":
            timeout = example.duration_ms / 1000 or timeout
        options = BackendOptions(device, asked.watcher, asked.device_perf)
        return Replayer(
            self._template, self._folder, example.module, example.backend, options, timeout=timeout
        )


def _task(example: Result, params: str, seed: int | None) -> Task:
    module, suite = example.module, example.suite
    vector = Vector(vector_id(module, suite, params), module, suite, params)
    return Task(vector, data_seed(vector.id, 0) if seed is None else seed)
