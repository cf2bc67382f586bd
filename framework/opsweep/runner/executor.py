"""Running one vector in this process. Workers, `--in-process` and the pytest plugin all come through here."""

import bdb
import inspect
import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opsweep.backends import get_backend
from opsweep.comparison.log import FailureLog
from opsweep.errors import InfrastructureError, InputError, Unsupported
from opsweep.model import Outcome, Result, Task
from opsweep.modules import Sweep, load_sweep, seed_everything
from opsweep.runner.job import Job
from opsweep.runner.returns import read_return

SETUP_TIMEOUT = 300.0
_RUNNER = str(Path(__file__).parent)


class Phase(IntEnum):
    IDLE = 0
    MODULE = 1
    """Importing a module, or opening its own device fixture."""
    DEVICE = 2
    VECTOR = 3


class SetupFailed(InfrastructureError):
    """The vector never started."""

    def __init__(self, message: str, phase: Phase = Phase.DEVICE) -> None:
        super().__init__(message)
        self.phase = phase


class Executor:
    """`watch(phase, seconds)` hears of each step, and of how long it may take from now."""

    def __init__(
        self, job: Job, watch: Callable[[Phase, float], None] = lambda _phase, _seconds: None
    ) -> None:
        self._job, self._watch = job, watch
        self.backend = get_backend(job.backend, job.options)
        self.backend.untimed = self._untimed
        os.environ.update(self.backend.environment())
        self.error: BaseException | None = None
        """What the last vector raised."""
        self.compared = FailureLog()
        """The calls of `compare` that failed in the last vector's own `run`."""
        self._sweeps: dict[str, Sweep] = {}
        self._sweep: Sweep | None = None
        self._takes_device = True
        self._opened = ExitStack()
        self._opener: Callable[[], Any] | None = None
        self._device: Any = None
        self._arch = self.backend.arch
        self._timeout = self._deadline = 0.0

    def run(self, task: Task) -> Result:
        """Raises `SetupFailed` if the module or the device is not to be had."""
        self.error = None
        if task.vector.invalid is not None:
            return self._job.not_run(task, task.vector.invalid, self._arch)
        try:
            sweep = self.set_up(task.vector.module)
        except Unsupported as error:
            self._watch(Phase.IDLE, 0)
            return self._job.result(task, self._outcome_of(error), self._arch)
        if self._job.perf:
            self._attempt(sweep, task)
        start = time.perf_counter()
        outcome = self._attempt(sweep, task)
        seconds = time.perf_counter() - start
        self._watch(Phase.IDLE, 0)
        # A mistake in the module is not the failure that an xfail suite expects.
        if task.vector.suite.startswith("xfail") and not isinstance(self.error, InputError):
            if outcome.status == "PASS":
                outcome = replace(outcome, status="XPASS")
            elif outcome.kind in ("mismatch", "exception"):
                outcome = replace(outcome, status="XFAIL")
        return self._job.result(task, outcome, self._arch, seconds)

    def close(self) -> None:
        self._sweep = self._opener = None
        self._opened.close()

    def set_up(self, name: str) -> Sweep:
        """Import a module and open its device, unless it is the one that ran last."""
        if self._sweep and self._sweep.name == name:
            return self._sweep
        self._sweep = None
        if not self._sweeps:
            with self._step(Phase.DEVICE, f"backend {self._job.backend} would not start"):
                self.backend.prepare()
        with self._step(Phase.MODULE, f"module {name}"):
            sweep = self._sweeps[name] = self._sweeps.get(name) or load_sweep(self._job.folder, name)
            if not sweep.declarative:
                accepted = inspect.signature(sweep.module.run).parameters
                self._takes_device = "device" in accepted or any(
                    p.kind == p.VAR_KEYWORD for p in accepted.values()
                )
        fixture = getattr(sweep.module, "mesh_device_fixture", None)
        if (opener := fixture or self.backend.open) != self._opener:
            with self._step(Phase.MODULE if fixture else Phase.DEVICE, "the device would not open"):
                self.close()
                self._device = self._opened.enter_context(
                    _fixture(fixture) if fixture else self.backend.open()
                )
                self._opener, self._arch = opener, self.backend.arch
        self._sweep, self._timeout = sweep, self._job.timeout or sweep.timeout
        return sweep

    @contextmanager
    def _step(self, phase: Phase, failure: str) -> Iterator[None]:
        self._watch(phase, SETUP_TIMEOUT)
        try:
            yield
        except Unsupported:
            raise
        except Exception as error:
            raise SetupFailed(f"{failure}: {_describe(error)}", phase) from error

    def _attempt(self, sweep: Sweep, task: Task) -> Outcome:
        self.compared.clear()
        self._deadline = time.monotonic() + self._timeout
        self._watch(Phase.VECTOR, self._timeout)
        try:
            outcome = self._call(sweep, task)
        except (KeyboardInterrupt, bdb.BdbQuit):
            raise
        except BaseException as error:
            self.error, outcome = error, self._outcome_of(error)
        return self.backend.finish(outcome, self._device)

    def _call(self, sweep: Sweep, task: Task) -> Outcome:
        vector = task.vector
        if self._job.revalidate and (reason := sweep.why_invalid(vector.suite, sweep.values(vector.params))):
            return Outcome("NOT_RUN", "invalid", reason)
        values = sweep.values(vector.params)
        if sweep.declarative:
            from opsweep.trial import run_trial

            seed_everything(task.data_seed)
            return run_trial(values, task.data_seed, self.backend, self._device, sweep.module)
        if self._takes_device:
            values.setdefault("device", self._device)
        seed_everything(task.data_seed)
        try:
            with self.compared:
                returned = sweep.module.run(**values)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:
                raise InputError(f"the suite's axes don't fit the module's run: {error}") from None
            raise
        return read_return(returned, [each.verdict for each in self.compared])

    def _outcome_of(self, error: BaseException) -> Outcome:
        if isinstance(error, Unsupported) or type(error).__name__ in ("Skipped", "SkipTest"):
            return Outcome("NOT_RUN", "unsupported", str(error))
        message, trace = _describe(error), _trace(error)
        if isinstance(error, InfrastructureError):
            return Outcome("NOT_RUN", "infrastructure", message, trace)
        if isinstance(error, SystemExit):
            return Outcome("FAIL_CRASH_HANG", "crash", f"the vector called exit({error.code!r})", trace)
        return Outcome(self.backend.classify(message), "exception", message, trace)

    @contextmanager
    def _untimed(self, seconds: float) -> Iterator[None]:
        left = self._deadline - time.monotonic()
        self._watch(Phase.VECTOR, seconds)
        try:
            yield
        finally:
            self._deadline = time.monotonic() + left
            self._watch(Phase.VECTOR, left)


@contextmanager
def _fixture(function: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    opened: AbstractContextManager[Any] = contextmanager(function)()
    with opened as given:
        named = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], str)
        yield given[0] if named else given


def _describe(error: BaseException) -> str:
    if isinstance(error, InputError | InfrastructureError):
        return str(error)
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:  # its __str__ is broken too
        return type(error).__name__


def _trace(error: BaseException) -> str:
    start = error.__traceback__
    while start and start.tb_frame.f_code.co_filename.startswith(_RUNNER):
        start = start.tb_next
    return "".join(traceback.format_exception(type(error), error, start)) if start else ""
