"""What `run` shows while it goes on, and when it ends."""

import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from itertools import islice
from typing import Any

from opsweep.analysis.refusals import Refusals
from opsweep.cli.output import command_line, say
from opsweep.credentials import hide_secrets
from opsweep.model import FAILURES, Result, Run
from opsweep.runner import Progress, RunReport
from opsweep.runner.schedule import Schedule

_LOG_SECONDS = 30.0
_MISTAKES_SHOWN = 10
_WORDS = {
    "passed": "passed",
    "limited": "passed but limited by the format",
    "failed": "failed",
    "xfailed": "failed as expected",
    "xpassed": "passed unexpectedly",
    "not_run": "not run",
}


class ShownProgress(Progress):
    """A bar on a terminal; a line now and then in a log."""

    def __init__(self, bar: bool) -> None:
        self._wants_bar = bar and sys.stderr.isatty()
        self._bar: Any = None
        self._total = self._done = self._failed = self._varying = 0
        self._started = self._logged = time.monotonic()
        self.first_not_run: dict[str | None, str] = {}
        """A reason for each kind of NOT_RUN."""
        self._mistakes: dict[str, str] = {}
        """The first of each module that has any."""
        self._refusals = Refusals()

    def start(self, run: Run, schedule: Schedule) -> None:
        for warning in schedule.warnings:
            say(f"warning: {warning}")
        for error in schedule.errors:
            say(f"error: {error}")
        vectors = "1 vector" if schedule.size == 1 else f"{schedule.size:,} vectors"
        say(f"run {run.id}: {vectors} on {run.backend}")
        self._total, self._started = schedule.size, time.monotonic()
        if self._wants_bar:
            from rich import progress
            from rich.console import Console

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), "{task.description}"
            left = progress.TimeRemainingColumn(), "left"
            self._bar = progress.Progress(
                *columns, *left, console=Console(stderr=True), transient=True, refresh_per_second=4
            )
            self._bar.add_task("", total=schedule.size)
            self._bar.start()

    def advance(self, results: Sequence[Result]) -> None:
        self._done += len(results)
        self._refusals.add(results)
        for result in results:
            if result.kind:
                self._failed += result.status in FAILURES
                if result.status == "NOT_RUN":
                    self.first_not_run.setdefault(result.kind, result.message)
                if result.kind == "module":
                    self._mistakes.setdefault(result.module, result.message)
            elif result.message and '"varies":true' in result.extra:
                self._varying += 1
        if self._bar:
            self._bar.update(0, completed=self._done, description=f"{self._failed:,} failed")
        elif (now := time.monotonic()) > self._logged + _LOG_SECONDS and self._done:
            self._logged = now
            left = timedelta(seconds=round((now - self._started) * (self._total / self._done - 1)))
            say(f"{self._done:,}/{self._total:,}, {self._failed:,} failed, {left} left")

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def sum_up(self, report: RunReport) -> None:
        totals, run = report.totals, ["--run-id", report.run.id]
        counted = ", ".join(f"{totals[name]:,} {words}" for name, words in _WORDS.items() if totals[name])
        say(f"{counted or 'no results'} in {time.monotonic() - self._started:.1f} s")
        if self._varying:
            say(f"note: {self._varying:,} of the passes gave another result on a second, equal call")
        for line in self._refusals.advice():
            say(f"note: {line}")
        down = report.count(lambda each: each.kind == "infrastructure")
        if down:
            why = self.first_not_run.get("infrastructure", "a device was down")
            say(f"error: {down:,} could not be run: {hide_secrets(why)}")
        broken = report.count(lambda each: each.kind == "module")
        if broken:
            say(f"error: {broken:,} could not be run, for a mistake in the sweep and not in the op")
            for module, message in islice(self._mistakes.items(), _MISTAKES_SHOWN):
                say(f"  {module}: {hide_secrets(message).strip()[:600]}")
        elif not down and not report.interrupted and report.untested:
            reasons = "".join(f"; {kind}: {hide_secrets(why)}" for kind, why in self.first_not_run.items())
            say(f"error: {report.untested}{reasons}")
            if report.count(lambda each: each.status != "NOT_RUN"):
                say("  if that is as it should be, add --allow-unsupported")
        if report.missing and not report.interrupted:
            say(f"error: {report.missing:,} vector(s) have no result")
        if report.errors:
            say(f"error: {len(report.errors)} broken module(s) or suite(s) did not run; see above")
        for line in report.undelivered.splitlines():
            say(f"error: {line}")
        if down or report.interrupted or report.missing:
            steps = [["run", "--resume", *run]]
        elif report.undelivered:
            steps = [["sync"]]
        elif broken:
            steps = [["query", "result", *run, "--kind", "module"]]
            if totals["failed"]:
                steps.append(["triage", *run])
        elif totals["failed"]:
            steps = [["triage", *run], ["query", "failures", *run], ["repro", *run, "-o", "test_repro.py"]]
        elif totals["xpassed"]:
            steps = [["query", "detail", *run, "--status", "XPASS"]]
        elif totals["xfailed"]:
            steps = [["triage", *run]]
        else:
            steps = [["query", "detail", *run]]
        say("next: " + "\n      ".join(command_line(*step) for step in steps))
