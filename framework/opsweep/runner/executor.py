"""Running one vector in this process.

This is the one place that opens a backend: for workers, `--in-process`, the pytest plugin and every replay.
"""

import bdb
import inspect
import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from opsweep.backends import BackendOptions, get_backend
from opsweep.comparison.log import FailureLog
from opsweep.errors import ConfigurationError, InfrastructureError, InputError, OpsweepError, Unsupported
from opsweep.model import PASSES, Failure, Outcome, Result, Task
from opsweep.model.failure import Phase
from opsweep.model.outcome import in_call
from opsweep.modules import Sweep, SweepFolder, load_sweep, seed_everything
from opsweep.modules.forks import ForkGuard
from opsweep.modules.loading import DEFAULT_TIMEOUT, enter
from opsweep.modules.process_state import restored_state
from opsweep.runner.activity import ACTIVITIES, Activity, outside_the_kernel
from opsweep.runner.blame import is_missing_code, is_opsweeps, is_the_sweeps, passed_through_the_sweep
from opsweep.runner.job import Job
from opsweep.runner.returns import read_return
from opsweep.values import Objects

SETUP_TIMEOUT = 300.0
_CHECK_TIMEOUT = 60.0
_RUNNER = str(Path(__file__).parent)
_NO_MODULE = Sweep("", ModuleType("none"), {}, Objects(), DEFAULT_TIMEOUT, None)
"""For a vector that names a catalog op, and so needs none."""


class SetupFailed(InfrastructureError):
    """The vector never started."""

    def __init__(
        self, message: str, activity: Activity = Activity.DEVICE, cause: Exception | None = None
    ) -> None:
        super().__init__(message)
        self.activity, self.is_lasting = activity, isinstance(cause, ConfigurationError)
        self.needs_reset = isinstance(cause, InfrastructureError) and not self.is_lasting


class Executor:
    """`watch(activity, seconds, call)` hears of each step, how long it may take from now, and its call."""

    def __init__(self, job: Job, watch: Callable[[Activity, float, int], None] = lambda *_: None) -> None:
        self._job, self._watcher, self._guard = job, watch, ForkGuard()
        self._call_number = 1
        self._previous: tuple[str, int] | None = None
        enter(job.folder.checkout)
        self.backend = get_backend(job.backend, job.options)
        self.backend.untimed = self._untimed
        os.environ.update(self.backend.environment())
        self.error: BaseException | None = None
        """What the last vector raised."""
        self.needs_reset = False
        """Whether the last vector left the device, or this process's hold on it, past use."""
        self._is_first = False
        """Whether no vector has run since the device was last found sound at the start of a module."""
        self.compared = FailureLog()
        """The calls of `compare` that failed in the last vector's own `run`."""
        self._sweeps: dict[str, Sweep] = {}
        self._sweep: Sweep | None = None
        self._takes_device = True
        self._opened = ExitStack()
        self._opener: Callable[[], Any] | None = None
        self.device: Any = None
        self._prepared = False
        self._activity = Activity.IDLE
        self._arch = self.backend.arch
        self._timeout = self._deadline = 0.0
        self._directory = "."

    @classmethod
    def for_replay(cls, folder: SweepFolder, backend: str, device: str | None, arch: str = "") -> "Executor":
        """On the first of the devices that `device` names. `arch` is that of the result to replay, if any."""
        device = get_backend(backend).replay_device(device, arch) if arch else device
        with suppress(InfrastructureError):  # Opening it says so again, where it is needed.
            device = next(iter(get_backend(backend, BackendOptions(device)).devices() or ()), device)
        return cls(Job(folder, backend, BackendOptions(device)))

    def run(self, task: Task, calls: tuple[int, ...] = ()) -> Result:
        """Raises `SetupFailed` if the module or the device is not to be had. `calls` replace the job's."""
        self.error, self.needs_reset = None, False
        if task.vector.invalid is not None:
            return self._job.not_run(task, task.vector.invalid, self._arch)
        try:
            sweep = self.set_up(task.vector.module)
        except Unsupported as error:
            self._watch(Activity.IDLE, 0)
            return self._job.result(task, self._outcome_of(error), self._arch)
        start = time.perf_counter()
        is_profiled = self._job.options.device_perf and not self._job.perf  # All its calls would be added up.
        outcome = self._attempt(sweep, task, None if is_profiled else calls or self._job.calls)
        if self._job.perf and outcome.status == "PASS":
            start = time.perf_counter()
            timed = self._attempt(sweep, task, None)
            outcome = replace(timed, extra={**(outcome.extra or {}), **(timed.extra or {})})
        elif self._job.perf:
            outcome = replace(outcome, e2e_ms=None)  # it wasn't warmed up
        seconds = time.perf_counter() - start
        if outcome.status not in PASSES and outcome.kind not in ("invalid", "unsupported"):
            outcome = self._after_failure(outcome)
        self._is_first = False
        self._watch(Activity.IDLE, 0)
        if task.vector.suite.startswith("xfail") and not is_missing_code(self.error):
            if outcome.status == "PASS":
                outcome = replace(outcome, status="XPASS")
            elif outcome.kind in ("mismatch", "exception", "memory"):
                outcome = replace(outcome, status="XFAIL")
        after, self._previous = self._previous, (task.vector.id, task.repeat)
        return self._job.result(task, outcome, self._arch, seconds, after)

    def _after_failure(self, outcome: Outcome) -> Outcome:
        """A broken device fails any vector. Only the first on a sound one is known to have broken it."""
        to_blame = self._is_first and outcome.status != "NOT_RUN"
        self._watch(Activity.KERNEL if to_blame else Activity.CHECKING, _CHECK_TIMEOUT)
        try:
            self.needs_reset = not self.backend.usable(outcome.status)
            if not self.needs_reset:
                self.backend.check_device(self.device)
        except InfrastructureError as error:
            self.needs_reset = True
            what = f"{error}; the vector gave: {outcome.message}"
            if to_blame:
                outcome = Outcome("FAIL_CRASH_HANG", "crash", f"it broke the device: {what}", outcome.trace)
            else:
                outcome = outside_the_kernel(Activity.CHECKING, "exception", what, outcome.trace)
        if self.needs_reset:
            self._sweep = None  # so that the device is checked again, where no new worker takes over
        return outcome

    def _watch(self, activity: Activity, seconds: float) -> None:
        self._watcher(activity, seconds, self._call_number)

    def close(self) -> None:
        self._sweep = self._opener = None
        self._opened.close()

    @contextmanager
    def visiting(self) -> Iterator[None]:
        """Encloses one module's vectors in a process that goes on to others, and undoes what it did to it."""
        with suppress(OpsweepError):  # `set_up` says so again
            self.prepare()
        with restored_state():
            try:
                yield
            finally:
                if self._opener != self.backend.open:
                    self.close()
                self._sweep = self._previous = None
                self._sweeps.clear()

    def prepare(self) -> None:
        if not self._prepared:
            with self._step(Activity.DEVICE, f"backend {self._job.backend} would not start"):
                self.backend.prepare()
            self._prepared = True

    def load(self, name: str) -> Sweep:
        """Import a module once. The empty name stands for none."""
        if name and name not in self._sweeps:
            with self._step(Activity.MODULE, f"module {name}"):
                self._sweeps[name] = load_sweep(self._job.folder, name)
        return self._sweeps[name] if name else _NO_MODULE

    def set_up(self, name: str) -> Sweep:
        """Import a module and open its device, unless it is the one that ran last."""
        if self._sweep and self._sweep.name == name:
            return self._sweep
        self._sweep = None
        self.prepare()
        sweep = self.load(name)
        self._takes_device = not sweep.declarative and takes_device(sweep.module)
        fixture = getattr(sweep.module, "mesh_device_fixture", None)
        if (opener := fixture or self.backend.open) != self._opener:
            with self._step(Activity.MODULE if fixture else Activity.DEVICE, "the device would not open"):
                self.close()
                self.device = self.backend.open_with(
                    lambda: self._opened.enter_context(_fixture(fixture) if fixture else self.backend.open())
                )
                self._opener, self._arch = opener, self.backend.arch
        with self._step(Activity.DEVICE, "the device failed its check"):
            self.backend.begin_module(self.device)
        self._is_first = True
        self._sweep, self._timeout = sweep, self._job.timeout or sweep.timeout
        self._directory = os.getcwd()
        return sweep

    @contextmanager
    def _step(self, activity: Activity, failure: str) -> Iterator[None]:
        self._watch(activity, SETUP_TIMEOUT)
        try:
            yield
        except Unsupported:
            raise
        except Exception as error:
            raise SetupFailed(f"{failure}: {_describe(error)}", activity, error) from error

    def _attempt(self, sweep: Sweep, task: Task, calls: tuple[int, ...] | None) -> Outcome:
        """Without `calls` there is one, and no guards, for its time."""
        self._call_number = 1
        self.compared.clear()
        self._enter("inputs" if sweep.declarative else "kernel")
        try:
            with self._guard:
                outcome = self._call(sweep, task, calls)
        except (KeyboardInterrupt, bdb.BdbQuit):
            raise
        except BaseException as error:
            self.error, outcome = error, in_call(self._outcome_of(error), self._call_number)
        os.chdir(self._directory)
        return self.backend.finish(outcome, self.device)

    def _enter(self, phase: Phase) -> None:
        self._guard.end_a_fork()
        self._activity, seconds = ACTIVITIES[phase], self._timeout
        if phase != "kernel":
            # A float64 reference is far slower than its kernel, and judging may run it some twenty times.
            seconds = max(SETUP_TIMEOUT, 10 * seconds) * (30 if phase == "judging" else 1)
        self._deadline = time.monotonic() + seconds
        self._watch(self._activity, seconds)

    def _begin(self, number: int, seed: int) -> None:
        self._call_number = number
        seed_everything(seed)

    def _call(self, sweep: Sweep, task: Task, calls: tuple[int, ...] | None) -> Outcome:
        vector = task.vector
        if self._job.revalidate and (reason := sweep.why_invalid(vector.suite, sweep.values(vector.params))):
            return Outcome("NOT_RUN", "invalid", reason)
        values = sweep.values(vector.params)
        if sweep.declarative:
            from opsweep.trial import run_trial

            return run_trial(
                values,
                task.data_seed,
                self.backend,
                self.device,
                sweep.module,
                self._enter,
                begin=self._begin,
                calls=calls or (1,),
                guarded=calls is not None,
            )
        if arguments := self._job.folder.checkout.arguments:
            values = resolve_name(arguments)(sweep.module.run, values)
        if self._takes_device:
            values.setdefault("device", self.device)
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
        folder = self._job.folder.path
        if self._activity is not Activity.KERNEL:
            blamed = isinstance(error, InputError) or passed_through_the_sweep(error, folder)
            return outside_the_kernel(self._activity, "exception", message, trace, blamed)
        if is_opsweeps(error):
            return outside_the_kernel(Activity.JUDGING, "exception", message, trace)
        if is_the_sweeps(error, folder):
            return Outcome("NOT_RUN", "module", message, trace, failure=Failure("exception"))
        if isinstance(error, SystemExit):
            return Outcome("FAIL_CRASH_HANG", "crash", f"the vector called exit({error.code!r})", trace)
        asserted = next(
            (each.verdict.failure for each in self.compared if each.verdict.message in message), None
        )
        return Outcome(self.backend.classify(message), "exception", message, trace, failure=asserted)

    @contextmanager
    def _untimed(self, seconds: float) -> Iterator[None]:
        left = self._deadline - time.monotonic()
        self._watch(Activity.KERNEL, seconds)
        try:
            yield
        finally:
            self._deadline = time.monotonic() + left
            self._watch(Activity.KERNEL, left)


@contextmanager
def _fixture(function: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    opened: AbstractContextManager[Any] = contextmanager(function)()
    with opened as given:
        named = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], str)
        yield given[0] if named else given


def takes_device(module: ModuleType) -> bool:
    try:
        accepted = inspect.signature(module.run).parameters
    except ValueError:  # written in C
        return True
    return "device" in accepted or any(each.kind == each.VAR_KEYWORD for each in accepted.values())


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
