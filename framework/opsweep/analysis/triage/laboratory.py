"""Running triage's trials, in the workers that run any vector, and within a budget. Nothing is stored."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np

from opsweep.analysis.sequences import failing_call, has_a_past, is_alike, may_hold_state
from opsweep.analysis.triage.default_range import with_default_range
from opsweep.analysis.triage.experiment import tested
from opsweep.analysis.triage.faults import Fault, Finding
from opsweep.analysis.triage.groups import example_of
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InfrastructureError, OpsweepError
from opsweep.isolation import Template
from opsweep.model import PASSES, Result, Task, Vector
from opsweep.model.failure import CALLS
from opsweep.modules import SweepFolder
from opsweep.runner import Replayer, Request
from opsweep.store import Store
from opsweep.values import data_seed, vector_id

SECONDS = 30.0
_STARTUP_SECONDS = 60.0
_LEAST_TIMEOUT = 5.0
_NOT_ALONE = "some vectors end otherwise when each is run by itself"
_SAMPLE = 16
"""How many of a fault's failures must end alike alone, for the rest to go untried."""


class Laboratory:
    """`seconds` is for all the faults together. Each may take half of what is left."""

    def __init__(
        self, store: Store, template: Template, folder: SweepFolder, seconds: float = SECONDS
    ) -> None:
        self._requests, self._template, self._folder = Request.by_run(store), template, folder
        self._left, self._least = seconds, seconds / 20
        self._started = False

    def __call__(self, fault: Fault) -> list[Fault]:
        """The fault, tested. It is two faults if only some of its failures come back alone."""
        found = self._tested(fault)
        assert found.finding
        if found.finding.doubt and (alone := self._come_back_alone(fault)) is not None:
            own, others = (replace(fault, members=fault.members[each]).solved() for each in (alone, ~alone))
            return [self._tested(own, apart=True), replace(others, finding=Finding(doubt=_NOT_ALONE))]
        return [self._tested(fault, apart=True) if found.finding.doubt == _NOT_ALONE else found]

    def _tested(self, fault: Fault, apart: bool = False) -> Fault:
        """`apart` gives each trial a new worker, so that none fails for the trials before it."""
        if self._left < self._least:
            return replace(fault, finding=Finding(doubt="there was no time left for trials"))
        example = example_of(fault, fault.rule)
        try:
            stated = with_default_range(fault, self._template, self._folder)
            with self._running(fault, example) as run:
                found = tested(stated, example, partial(run, calls_apart=CALLS if apart else None))
        except OpsweepError as error:
            return replace(fault, finding=Finding(doubt=f"nothing could be run: {error}".partition("\n")[0]))
        assert found.finding
        found.evidence.results = fault.evidence.results  # an example shows its parameters as they are stored
        doubt = found.finding.doubt or self._doubt_of_state(fault, example, found.finding.witnesses)
        return replace(found, finding=found.finding._replace(doubt=doubt))

    def _doubt_of_state(self, fault: Fault, example: Result, witnesses: Sequence[Result]) -> str:
        """Trials share a worker, so a rule may describe what earlier ones have left behind."""
        try:
            if not may_hold_state(self._template, self._folder, example):
                return ""
            with self._running(fault, example) as run:
                for each in witnesses:
                    (again,) = run([(each.params, each.data_seed)], calls_apart=CALLS)
                    if not (is_alike(each, again) if each.failed else again.status in PASSES):
                        return _NOT_ALONE
        except OpsweepError as error:
            return f"whether earlier calls matter is untested: {error}".partition("\n")[0]
        return ""

    def _come_back_alone(self, fault: Fault) -> np.ndarray | None:
        """For each failure, whether it does. None if they all agree, chance decides, or it can't be told."""
        failures = [fault.evidence.results[at] for at in fault.members]
        is_mixed = len({(each.backend, each.arch) for each in failures}) > 1
        if len(failures) < 2 or is_mixed or not any(map(has_a_past, failures)) or self._left < self._least:
            return None
        with suppress(OpsweepError), self._running(fault, example_of(fault, fault.rule)) as run:

            def comes_back(failure: Result) -> bool:
                (again,) = run([(failure.params, failure.data_seed)], calls_apart=(failing_call(failure),))
                return is_alike(failure, again)

            sample = Random(0).sample(failures, min(len(failures), _SAMPLE))
            known = {each: comes_back(each) for each in sample}
            if len(set(known.values())) > 1 and all(comes_back(each) == known[each] for each in sample * 2):
                return np.array([known[each] if each in known else comes_back(each) for each in failures])
        return None

    @contextmanager
    def _running(self, fault: Fault, example: Result) -> Iterator[Callable[..., list[Result]]]:
        start, deadline = time.monotonic(), None

        def run(
            vectors: Sequence[tuple[str, int | None]], calls_apart: tuple[int, ...] | None
        ) -> list[Result]:
            """With `calls_apart`, each vector makes those calls in a new worker."""
            nonlocal deadline, start
            tasks = [_task(example, params, seed) for params, seed in vectors]
            until = deadline or time.monotonic() + _STARTUP_SECONDS
            try:
                if calls_apart:
                    results = [replayer.run_afresh([each], calls_apart, until) for each in tasks]
                else:
                    results = replayer.run_until(tasks, until)
            except TimeoutError:
                raise InfrastructureError("the time for trials ran out") from None
            if deadline is None:
                # The first import of torch is no trial's doing.
                start, self._started = start if self._started else time.monotonic(), True
                deadline = time.monotonic() + self._left / 2
            return results

        try:
            with closing(replayer := self._replayer(fault, example)):
                yield run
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
        if example.failure and example.failure.excess is not None:
            # Deriving a budget makes torch import this, which would cost each new worker most of a second.
            self._template.preload(["torch._dynamo"])
        options = BackendOptions(device, asked.watcher, asked.device_perf)
        return Replayer(
            self._template, self._folder, example.module, example.backend, options, timeout=timeout
        )


def _task(example: Result, params: str, seed: int | None) -> Task:
    module, suite = example.module, example.suite
    vector = Vector(vector_id(module, suite, params), module, suite, params)
    return Task(vector, data_seed(vector.id, 0) if seed is None else seed)
