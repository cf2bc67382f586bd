"""Running a repro before it is handed over."""

import json
import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from opsweep.backends import BackendOptions, get_backend
from opsweep.credentials import hide_secrets
from opsweep.errors import InfrastructureError, OpsweepError, Unsupported
from opsweep.isolation import ChildFailed, Template, call
from opsweep.model import Result
from opsweep.modules import SweepFolder
from opsweep.repro.pytest_file import Repro
from opsweep.runner import Executor, Request

_RAISED = re.compile(r"(\w+(?:Error|Exception))(?::|$)")
_STARTED = "started"


class Checked(Struct, frozen=True):
    """What came of running one test."""

    test: str
    vector_id: str
    outcome: Literal["fails", "passes", "fails otherwise", "not run"]
    agrees: bool | None
    """Whether it ended as its result did. None if it was not run."""
    message: str = ""
    """The first line of its error, or why it was not run."""

    @property
    def ending(self) -> str:
        """As it fits "The test ..."."""
        if self.agrees is None:
            return f"was not run: {self.message}"
        if self.agrees:
            return f"was run, and {self.outcome}"
        if self.outcome == "passes":
            return "passes, so it doesn't show the failure, which may be fixed or flaky"
        return f"doesn't end as on record, but with {self.message}"


def check_repro(
    repro: Repro, template: Template, folder: SweepFolder, requests: Mapping[str, Request], seconds: float
) -> list[Checked]:
    """Run the tests with pytest, in a child for each device, for about `seconds` in all."""
    checked: dict[str, Checked] = {}
    deadline = time.monotonic() + seconds
    by_device: dict[tuple[str, str | None], dict[str, Result]] = {}
    for test, result in repro.tests.items():
        by_device.setdefault((result.backend, requests[result.run_id].device), {})[test] = result
    with tempfile.TemporaryDirectory(prefix="opsweep-") as scratch:
        file = Path(scratch, "test_opsweep_repro.py")
        file.write_text(repro.source, encoding="utf-8")
        for (backend, device), tests in by_device.items():
            ends, why = _run(template, (folder, backend, device), file, tests, deadline)
            checked |= {
                test: _checked(test, result, ends.get(test, [None, why])) for test, result in tests.items()
            }
    return [checked[test] for test in repro.tests]


Place = tuple[SweepFolder, str, str | None]


def _run(
    template: Template, place: Place, file: Path, tests: Mapping[str, Result], deadline: float
) -> tuple[dict[str, list[Any]], str]:
    """For each test that ran, the type of its error and its message. Then why the others did not."""
    ends: dict[str, list[Any]] = {}
    log, why, died = file.with_name("log"), "pytest did not get to it", ""
    log.write_text("")
    try:
        if find_spec("pytest") is None:
            return {}, "pytest is not installed"
        if get_backend(place[1], BackendOptions(place[2])).resource != "CPU":
            fatal = [test for test, result in tests.items() if result.kind in ("crash", "timeout")]
            ends = {test: [None, "it may leave the device in need of a reset"] for test in fatal}
        if chosen := [test for test in tests if test not in ends]:
            call(template, _open_device, *place, timeout=max(deadline - time.monotonic(), 0.1))
            call(
                template, _run_pytest, place, file, chosen, log, timeout=max(deadline - time.monotonic(), 0.1)
            )
    except OpsweepError as error:
        if time.monotonic() > deadline:
            why = "there was no time left; --timeout gives more"
        elif isinstance(error, ChildFailed):
            why = died = f"pytest {error}"
        else:
            why = str(error)
    for test, *end in map(json.loads, log.read_text().splitlines()):
        ends[test] = end if end != [_STARTED] else ["crash" if died else None, why]
    return ends, ends.pop("", [None, why])[1]


def _checked(test: str, result: Result, end: list[Any]) -> Checked:
    raised, message = end[0], hide_secrets(end[1]).strip().partition("\n")[0][:300]
    if raised is None:
        return Checked(test, result.vector_id, "not run", None, message)
    if not raised:
        return Checked(test, result.vector_id, "passes", not result.failed)
    named = _RAISED.match(result.message) if result.kind == "exception" else None
    # A test that runs apart reports any end as an assertion, with the original error in it.
    if named:
        alike = named[1] == raised or named[1] in end[1]
    else:
        alike = raised == "AssertionError" or result.kind not in ("mismatch", "memory")
    outcome: Literal["fails", "fails otherwise"] = "fails" if alike else "fails otherwise"
    return Checked(test, result.vector_id, outcome, alike and result.failed, f"{raised}: {message}")


def _open_device(folder: SweepFolder, backend: str, device: str | None) -> None:
    with closing(Executor.for_replay(folder, backend, device)) as executor:
        executor.set_up("")


def _run_pytest(place: Place, file: Path, tests: Sequence[str], log: Path) -> None:
    import pytest

    # The run's device, and none of the project's own settings and plugins, as on a colleague's machine.
    backend = get_backend(place[1], BackendOptions(place[2]))
    os.environ.update(backend.environment(), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="")
    options = ["-c", os.devnull, "--rootdir", str(file.parent), "--noconftest", "-p", "no:cacheprovider"]
    pytest.main([*options, "--tb=no", "--assert=plain", *(f"{file}::{test}" for test in tests)], [_Log(log)])


class _Log:
    """A pytest plugin. It writes as it goes, since a test may take the process down."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def _write(self, *fields: str | None) -> None:
        with self._path.open("a") as file:
            print(json.dumps(fields), file=file)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._write("", None, f"the file doesn't import here: {str(report.longrepr).splitlines()[-1]}")

    def pytest_runtest_call(self, item: Any) -> None:
        self._write(item.name, _STARTED)

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        error = call.excinfo and call.excinfo.value
        if call.when == "teardown" or (call.when == "setup" and error is None):
            return
        raised = "" if error is None else type(error).__name__
        ran = (
            call.when == "call"
            and raised != "Skipped"
            and not isinstance(error, Unsupported | InfrastructureError)
        )
        self._write(item.name, raised if ran else None, "" if error is None else str(error)[:5000])
