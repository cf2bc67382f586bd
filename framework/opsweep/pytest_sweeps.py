"""Sweep modules as pytest tests: a collector a suite, and an item a vector. `--opsweep` loads this."""

import inspect
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

import pytest

from opsweep.backends import BackendOptions, get_backend
from opsweep.credentials import hide_secrets
from opsweep.errors import InputError, OpsweepError, Unsupported
from opsweep.generation import Thinning, expand_suite
from opsweep.model import Result, Selection, Task, Vector
from opsweep.modules import NotASweep, Sweep, find_folder, load_sweep
from opsweep.modules.axes import EmptyAxis
from opsweep.modules.folder import bundled_folder
from opsweep.modules.loading import enter
from opsweep.modules.process_state import restored_state
from opsweep.query.gaps import mostly_untested
from opsweep.runner import Executor, Job, Request
from opsweep.runner.schedule import choose_backend
from opsweep.values import data_seed, plain, show

MAX_ITEMS = 100_000
"""For one suite. pytest keeps every item in memory, and takes minutes to collect a million."""
_LONGEST_VALUE = 40
_FIGURES = ("pcc", "atol", "rtol", "ulp")
_PACKAGE = f"{Path(__file__).parent}{os.sep}"


class Mismatch(AssertionError):
    """The vector ran to its end, and its result is wrong."""


class Sweeps:
    """The plugin proper."""

    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        try:
            self.request = Request(
                Selection(data_seed=option.opsweep_data_seed),
                backend=option.opsweep_backend,
                device=option.opsweep_device,
                seed=option.opsweep_seed,
                thinning=Thinning.of(
                    option.opsweep_sample,
                    option.opsweep_strength,
                    option.opsweep_seed,
                    option.opsweep_pairwise,
                ),
            )
            self.folder = find_folder(option.opsweep_sweeps)
            self._names = {self.folder.file(name).resolve(): name for name in self.folder.names()}
            enter(self.folder.checkout)
            if self.request.backend:
                get_backend(self.request.backend)
        except OpsweepError as error:
            raise pytest.UsageError(hide_secrets(f"--opsweep: {error}")) from None
        self._executors: dict[str, Executor] = {}
        self._allows_unsupported = option.opsweep_allow_unsupported
        self._outcomes = Counter[str]()
        self._files: dict[str, set[str]] = {"judged": set(), "skipped": set(), "invalid": set()}
        self._reach_folder(config)

    def _reach_folder(self, config: pytest.Config) -> None:
        folder, here = self.folder.path, config.invocation_params.dir
        paths = [(here / each.partition("::")[0]).resolve() for each in config.args]
        # The bundled suites may lie in the project's virtual environment, which pytest doesn't enter.
        walked = folder != bundled_folder().resolve()
        if any(path.is_relative_to(folder) or (walked and folder.is_relative_to(path)) for path in paths):
            return
        if config.args_source == pytest.Config.ArgsSource.ARGS:
            raise pytest.UsageError(
                f"--opsweep: none of the paths is in the sweeps folder, {folder}; "
                "name another folder with --opsweep-sweeps"
            )
        config.args.append(str(folder))

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Generator[None, Any, Any]:
        theirs = yield
        name = self._names.get(file_path.resolve())
        if name is None or file_path.name == "conftest.py":
            return theirs
        # pytest imports any file that is named on the command line, here a second time and unseeded.
        is_test = any(fnmatch(file_path.name, pattern) for pattern in parent.config.getini("python_files"))
        return [
            *(theirs if is_test else ()),
            SweepFile.from_parent(parent, path=file_path, module=name, sweeps=self),
        ]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        return _without_secrets(report) if isinstance(collector, SweepFile | SweepSuite) else report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        return _without_secrets(report) if isinstance(item, VectorItem) else report

    def executor(self, backend: str) -> Executor:
        """Two backends may want the same device, so only one has it open."""
        for name, other in self._executors.items():
            if name != backend:
                other.close()
        if backend not in self._executors:
            self._executors[backend] = Executor(
                Job(self.folder, backend, BackendOptions(self.request.device))
            )
        return self._executors[backend]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if "vector_id" not in dict(report.user_properties):
            return
        if report.skipped and isinstance(report.longrepr, tuple):
            outcome = "invalid" if "Skipped: invalid: " in report.longrepr[2] else "skipped"
        elif report.when == "call":
            outcome = "judged"
        else:
            return
        self._outcomes[outcome] += 1
        self._files[outcome].add(report.fspath)

    def _too_little_ran(self) -> str:
        judged, skipped = self._outcomes["judged"], self._outcomes["skipped"]
        if self._outcomes and not judged:
            return "nothing was run, as every vector was skipped"
        if mostly_untested(judged, skipped) and not self._allows_unsupported:
            return f"{skipped:,} of {judged + skipped:,} valid vectors were skipped"
        if (idle := self._files["skipped"] - self._files["judged"]) and not self._allows_unsupported:
            return f"every vector of {min(idle)} was skipped"
        return ""

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for executor in self._executors.values():
            executor.close()
        if self._too_little_ran() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if why := self._too_little_ran():
            terminalreporter.line(f"opsweep: {why}; -rs says why")


class SweepFile(pytest.File):
    def __init__(self, *, module: str, sweeps: Sweeps, **node: Any) -> None:
        super().__init__(**node)
        self.module_name, self.sweeps = module, sweeps
        self.extra_keyword_matches.add(module)

    def collect(self) -> Iterable[pytest.Collector]:
        try:
            with restored_state():
                self.sweep: Sweep = load_sweep(self.sweeps.folder, self.module_name)
        except NotASweep:
            return []
        except InputError as error:
            raise self.CollectError(f"module {self.module_name}: {error}") from None
        return [SweepSuite.from_parent(self, name=name, file=self) for name in self.sweep.suites]

    def setup(self) -> None:
        """pytest reports a failure here as an error of each vector, and doesn't try again for each."""
        try:
            backend = choose_backend(self.sweeps.request.backend, self.sweep, self.sweeps.folder)
            self.executor = self.sweeps.executor(backend)
            visit = ExitStack()
            visit.enter_context(self.executor.visiting())
            self.addfinalizer(visit.close)
            self.executor.set_up(self.module_name)
        except Unsupported as error:
            raise pytest.skip.Exception(f"unsupported: {error}", _use_item_location=True) from None
        except OpsweepError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None


class SweepSuite(pytest.Collector):
    def __init__(self, *, file: SweepFile, **node: Any) -> None:
        super().__init__(**node)
        self.file = file

    def collect(self) -> Iterator[pytest.Item]:
        sweep, thinning = self.file.sweep, self.file.sweeps.request.thinning
        try:
            if isinstance(axes := sweep.suites[self.name], InputError):
                if isinstance(axes, EmptyAxis) and self.file.sweeps.folder.checkout.may_be_empty:
                    return
                raise axes
            if not thinning and (size := math.prod(len(axis.values) for axis in axes)) > MAX_ITEMS:
                raise InputError(
                    f"{size:,} vectors are too many for pytest; "
                    "add --opsweep-sample N or --opsweep-pairwise, or use `opsweep run`"
                )
            expansion = expand_suite(sweep, self.name, thinning, "")
        except InputError as error:
            raise self.CollectError(f"module {sweep.name}, suite {self.name!r}: {error}") from None
        if expansion.warning:
            self.warn(pytest.PytestCollectionWarning(expansion.warning))
        varying = {name for axis in axes if len(axis.values) > 1 for name in axis.names}
        for vector in expansion.vectors():
            words = {name: f"{name}:{_word(value)}" for name, value in plain(vector.params).items()}
            name = ",".join([*(word for name, word in words.items() if name in varying), vector.id[:8]])
            item = VectorItem.from_parent(self, name=name, file=self.file, vector=vector)
            item.extra_keyword_matches.update(words.values(), [vector.id])
            yield item

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class VectorItem(pytest.Item):
    def __init__(self, *, file: SweepFile, vector: Vector, **node: Any) -> None:
        super().__init__(**node)
        request, self.file = file.sweeps.request, file
        fixed = request.selection.data_seed
        self.task = Task(vector, data_seed(vector.id, request.seed or 0) if fixed is None else fixed)
        self.user_properties += [("vector_id", vector.id), ("data_seed", self.task.data_seed)]
        if vector.invalid is not None:
            self.add_marker(pytest.mark.skip(reason=f"invalid: {vector.invalid}"))

    def runtest(self) -> None:
        executor = self.file.executor
        with _frames_of(self.file.sweep, self.config.getoption("usepdb", False)) as frames:
            result = executor.run(self.task)
        if isinstance(executor.error, pytest.exit.Exception):  # `quit` at a breakpoint
            raise executor.error
        self._record(result)
        if result.kind in ("invalid", "unsupported"):
            raise pytest.skip.Exception(f"{result.kind}: {result.message}", _use_item_location=True)
        if result.status in ("XFAIL", "XPASS"):
            reason = result.message.partition("\n")[0] if result.failed else "it is in an xfail suite"
            self.add_marker(pytest.mark.xfail(reason=reason))
        if executor.error:
            raise executor.error
        if result.kind:
            traceback = None
            for frame in frames:
                traceback = TracebackType(traceback, frame, frame.f_lasti, frame.f_lineno)
            raise Mismatch(result.message or "run returned False").with_traceback(traceback)

    def _record(self, result: Result) -> None:
        figures = {name: value for name in _FIGURES if (value := getattr(result, name)) is not None}
        self.user_properties += figures.items()
        if result.failed:
            facts = plain(result.params) | {"backend": result.backend} | dict(self.user_properties)
            lines = (f"{name} = {show(value)}" for name, value in facts.items())
            self.add_report_section("call", "vector", "\n".join(lines))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if excinfo.errisinstance((Mismatch, InputError)) and not self.config.getoption("fulltrace"):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def _traceback_filter(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:
        """Leaves out the frames of pytest and of opsweep, unless nothing else is left."""
        ours = excinfo.traceback.cut(path=__file__)
        return ours.filter(lambda entry: not str(entry.path).startswith(_PACKAGE)) or ours

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.task.vector.suite}[{self.name}]"


def _without_secrets(report: Any) -> Any:
    """The terminal, JUnit and other plugins all get their text from the report."""
    if isinstance(report.longrepr, tuple):
        report.longrepr = (*report.longrepr[:2], hide_secrets(report.longrepr[2]))
    elif report.longrepr and (hidden := hide_secrets(report.longreprtext)) != report.longreprtext:
        report.longrepr = hidden
    if hasattr(report, "wasxfail"):
        report.wasxfail = hide_secrets(report.wasxfail)
    report.sections = [(title, hide_secrets(text)) for title, text in report.sections]
    return report


def _word(value: Any) -> str:
    """A value in the characters that `-k` takes and a shell leaves alone."""
    if isinstance(value, list | tuple) and all(type(each) is int and each >= 0 for each in value):
        text = ("x" if isinstance(value, list) else "_").join(map(str, value))
    else:
        text = re.sub(r"[^\w.+-]+", "_", show(value), flags=re.ASCII).strip("_")
    return text[:_LONGEST_VALUE]


@contextmanager
def _frames_of(sweep: Sweep, wanted: bool) -> Iterator[list[FrameType]]:
    """The finished frames in which a wrong result came about, innermost first, with their variables.

    A mismatch raises nothing, so without them the debugger would have only this file to stop in.
    """
    frames: dict[Any, FrameType] = {}
    found: list[FrameType] = []
    if not wanted:
        yield found
        return
    functions = [getattr(sweep.module, "kernel" if sweep.declarative else "run", None)]
    if sweep.declarative:
        from opsweep.trial.calls import Trial

        functions.append(Trial.call)
    # Equal, not identical: the executor has imported the module again.
    codes = [getattr(inspect.unwrap(each), "__code__", None) for each in functions if each]

    def note(frame: FrameType, event: str, _argument: Any) -> None:
        if event == "return" and frame.f_code in codes:
            frames[frame.f_code] = frame

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        yield found
    finally:
        sys.setprofile(earlier)
        found += [frames[code] for code in codes if code in frames]
