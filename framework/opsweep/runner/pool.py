"""A pool of worker processes, and the one loop that turns what happens to them into results."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait
from typing import Any, Literal

import psutil
from msgspec.structs import replace

from opsweep.backends import Backend, get_backend
from opsweep.errors import InfrastructureError, InputError
from opsweep.isolation import Template, cpu_count, thread_limits, threads_for_each
from opsweep.model import Outcome, Result, Task
from opsweep.model.outcome import in_call
from opsweep.runner.activity import Activity, outside_the_kernel
from opsweep.runner.backlog import Backlog
from opsweep.runner.compilers import compiling
from opsweep.runner.executor import SETUP_TIMEOUT, SetupFailed
from opsweep.runner.job import Job
from opsweep.runner.worker import Signal
from opsweep.runner.worker_handle import MAX_BATCH, Seat, Worker

_TICK = 0.05
_STRIKES = 3
_LEAST_MEMORY = 2**29
_CLOSE_SECONDS = 20.0


def places_for(backend: Backend, workers: int | None, whole_machine: bool) -> list[str | None]:
    """The device of each worker: by default one worker per core, or per device."""
    devices = backend.devices()
    if devices is None:
        return [backend.options.device] * (workers or cpu_count())
    if whole_machine:
        return [backend.options.device]
    if (workers or 0) > len(devices):
        raise InputError(f"--workers {workers}: backend {backend.name} has only {len(devices)} device(s)")
    return list(devices[:workers])


class Pool:
    """Workers start when there is work for them, and stay for later calls of `run`."""

    def __init__(self, job: Job, template: Template, workers: int | None = None) -> None:
        self._job, self._template = job, template
        places = places_for(get_backend(job.backend, job.options), workers, job.whole_machine)
        self._seats = [Seat(get_backend(job.backend, replace(job.options, device=place))) for place in places]
        self._resets = ThreadPoolExecutor(len(places) or 1)
        self._arch = get_backend(job.backend, job.options).arch
        self._trouble = f"backend {job.backend} found no device"
        self._module_failures: Counter[str] = Counter()
        self._given_up: dict[tuple[str, str | None], str] = {}
        """Why a module, or one of its suites, isn't run any further."""
        self._backlog = Backlog()
        self._results: list[Result] = []
        self._sampled = time.monotonic()
        template.prefer(job.folder.checkout.paths)
        template.preload(["opsweep.runner.worker", type(self._seats[0].backend).__module__] if places else [])
        template.preload(job.preload)

    @property
    def why_dead(self) -> str | None:
        """Why no device is left to run on; None while one is."""
        return self._trouble if all(seat.retired for seat in self._seats) else None

    def run(self, tasks: Iterable[Task]) -> Iterator[list[Result]]:
        self._backlog = Backlog(tasks)
        while True:
            self._excuse_compiling()
            for seat in self._seats:
                self._look_at(seat)
            more = self._hand_out()
            results, self._results = self._results, []
            yield results
            workers = [seat.worker for seat in self._seats if seat.worker]
            if not more and not any(worker.pending for worker in workers):
                return
            if len(results) < MAX_BATCH:
                wait([file for worker in workers for file in _watched(worker)], _TICK)

    def _excuse_compiling(self) -> None:
        if (elapsed := time.monotonic() - self._sampled) < _TICK:
            return
        self._sampled += elapsed
        slow = {each.pid: each for seat in self._seats if (each := seat.worker) and each.lingers()}
        for pid in compiling(slow):
            slow[pid].excuse(elapsed)

    def _hand_out(self) -> bool:
        """Give work to whoever can take it. Returns whether any is left."""
        seats = [seat for seat in self._seats if not seat.retired]
        while (module := self._backlog.next_module()) is not None and len(self._results) < MAX_BATCH:
            if seats and (module, None) not in self._given_up:
                break
            why = self._given_up.get((module, None), self._trouble)
            tasks = self._backlog.take(module, MAX_BATCH)
            self._results += [self._job.not_run(task, why, self._arch) for task in tasks]
        ready = [seat.worker for seat in seats if seat.worker and seat.worker.ready]
        for worker in sorted(ready, key=lambda each: each.module is None):
            self._employ(worker)
        waiting = self._backlog.count(len(seats) or 1)
        starting = sum(1 for seat in seats if seat.worker and not seat.worker.pending)
        for seat in [seat for seat in seats if not seat.worker and not seat.resetting][
            : max(0, waiting - starting)
        ]:
            self._start(seat)
        return waiting > 0

    def _employ(self, worker: Worker) -> None:
        """No worker gets a second module, whose verdicts might depend on what the first one did."""
        while len(self._results) < MAX_BATCH and (first := self._backlog.next_module()) is not None:
            module = first if worker.module is None else worker.module
            if not (batch := self._backlog.take(module, worker.batch_size)):
                worker.child.send(None)
                worker.expect_exit(_CLOSE_SECONDS)
                return
            if batch := self._still_wanted(batch) if self._given_up else batch:
                worker.give(batch)
                return

    def _still_wanted(self, batch: list[Task]) -> list[Task]:
        wanted = []
        for task in batch:
            module, suite = task.vector.module, task.vector.suite
            if why := self._given_up.get((module, None)) or self._given_up.get((module, suite)):
                self._results.append(self._job.not_run(task, why, self._arch))
            else:
                wanted.append(task)
        return wanted

    def _start(self, seat: Seat) -> None:
        threads = threads_for_each(len(self._seats))
        child = self._template.fork("opsweep.runner.worker:serve", thread_limits(threads))
        seat.worker = Worker(child, batch_size=seat.batch_size)
        memory_share = max(_LEAST_MEMORY, psutil.virtual_memory().total // (2 * len(self._seats)))
        seat.worker.child.send((replace(self._job, options=seat.backend.options), threads, memory_share))

    def _look_at(self, seat: Seat) -> None:
        if seat.resetting and seat.resetting.done():
            try:
                seat.resetting.result()
            except InfrastructureError as error:
                # Why the device wouldn't open says more than that it won't reset either.
                seat.retired, self._trouble = (
                    True,
                    f"{self._trouble}\n{error}" if seat.strikes else str(error),
                )
            seat.resetting = None
        if (worker := seat.worker) is None:
            return
        # In this order, so that whatever it said or emitted before it went is read.
        gone, answers, results = worker.gone(), worker.child.answers(), worker.collect()
        if results:
            self._results += results
            self._arch = results[-1].arch
            if any(each.kind != "infrastructure" for each in results):
                seat.strikes = 0
        for answer in answers:
            if isinstance(answer, SetupFailed):
                self._setup_failed(seat, worker.pending[0], answer)
                worker.needs_reset = answer.needs_reset
            elif answer is Signal.BROKEN:
                worker.needs_reset = True
                if worker.last and worker.last.kind == "infrastructure":  # resets may never mend it
                    self._strike(seat, worker.last.message)
            self._backlog.put_back(worker.take_back())
            worker.ready = answer is Signal.READY and worker.kill_at is None
            if answer is not Signal.READY:
                worker.expect_exit(_CLOSE_SECONDS)
        if gone:
            if not worker.leaving:
                self._account_for_death(seat, worker)
            self._backlog.put_back(worker.take_back())
            worker.child.close()
            seat.batch_size = worker.batch_size
            seat.worker = None
            ended_badly = not worker.leaving or worker.needs_reset or worker.child.exit_code
            if (ended_badly or seat.strikes) and not seat.misconfigured:
                seat.resetting = self._resets.submit(seat.backend.reset)

    def _account_for_death(self, seat: Seat, worker: Worker) -> None:
        activity, output = worker.last_step(), worker.child.last_output()
        cause = "" if worker.overdue else worker.child.cause_of_death()
        if activity >= Activity.INPUTS:
            task, seat.strikes = worker.pending.popleft(), 0
            seconds = worker.allowed() if worker.overdue else 0
            kind: Literal["timeout", "crash"] = "timeout" if worker.overdue else "crash"
            message = f"timed out after {seconds:.3g} s" if worker.overdue else f"the worker {cause}"
            outcome = Outcome("FAIL_CRASH_HANG", kind, message, output)
            if activity is not Activity.KERNEL:
                outcome = outside_the_kernel(activity, kind, message, output)
            elif not worker.overdue:
                outcome = seat.backend.after_crash(outcome)
            if worker.overdue and self._job.skip_on_timeout:
                self._given_up[task.vector.module, task.vector.suite] = "skipped after a timeout in its suite"
            outcome = in_call(outcome, worker.last_call())
            self._results.append(self._job.result(task, outcome, self._arch, seconds, worker.previous))
        elif activity is not Activity.IDLE:
            what = (
                f"setting up module {worker.pending[0].vector.module}"
                if activity is Activity.MODULE
                else "opening the device"
            )
            failure = f"the worker {cause or f'hung for {SETUP_TIMEOUT:g} s'} while {what}\n{output}"
            self._setup_failed(seat, worker.pending[0], SetupFailed(failure.strip(), activity))
        elif not worker.answered:
            self._strike(seat, f"the worker {cause or 'hung'} before any vector\n{output}".strip())

    def _setup_failed(self, seat: Seat, task: Task, failure: SetupFailed) -> None:
        if failure.activity is Activity.DEVICE:
            self._strike(seat, str(failure))
            if failure.is_lasting:
                seat.retired = seat.misconfigured = True
            return
        self._module_failures[task.vector.module] += 1
        if self._module_failures[task.vector.module] >= _STRIKES:
            self._given_up[task.vector.module, None] = str(failure)

    def _strike(self, seat: Seat, why: str) -> None:
        seat.strikes += 1
        seat.retired, self._trouble = seat.strikes >= _STRIKES, why

    def close(self) -> None:
        """Workers that are between batches get to close their devices. The others are killed."""
        workers = [seat.worker for seat in self._seats if seat.worker]
        closing = [worker.child for worker in workers if worker.answered and not worker.pending]
        try:
            for child in closing:
                child.send(None)
            deadline = time.monotonic() + _CLOSE_SECONDS
            while (closing := [each for each in closing if not each.ended()]) and time.monotonic() < deadline:
                wait([child.exit_pipe for child in closing], _TICK)
        finally:
            for seat in self._seats:
                if worker := seat.worker:
                    needs_reset = worker.needs_reset or Signal.BROKEN in worker.child.answers()
                    worker.child.close()
                    if needs_reset:  # for whoever uses the device next
                        self._resets.submit(seat.backend.reset)
            self._seats = []
            self._resets.shutdown()


def _watched(worker: Worker) -> list[Any]:
    # A connection that has ended would read as ready for ever.
    return [worker.child.exit_pipe] + ([] if worker.child.hung_up else [worker.child.connection])
