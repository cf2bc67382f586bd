"""What tt-metal's result formats have in common: statuses, messages, names and times."""

import re
from contextlib import suppress
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from opsweep.errors import InputError, unknown
from opsweep.model import STATUSES, Kind, Outcome, Result, Run, Status, Task, Vector
from opsweep.modules import Checkout, SweepFolder
from opsweep.runner import Job
from opsweep.runner.returns import read_return
from opsweep.store.intake import storable
from opsweep.store.upgrade import failure_in

STAMP = "%Y-%m-%d_%H-%M-%S"
BACKEND = "ttnn"
_INVALID = "INVALID VECTOR: "
_RAISED = re.compile(r"[\w.]+: ")
_STATUSES: dict[str, Status] = {
    **{status: status for status in STATUSES},
    **dict.fromkeys(("ERROR", "COMPILE_FAILED", "RUN_FAILED", "GOLDEN_FAILED"), "FAIL_ASSERT_EXCEPTION"),
    "SKIPPED": "NOT_RUN",
    "SUCCESS": "PASS",
}
_JOB = Job(SweepFolder(Checkout("")), BACKEND)


class Recorded(NamedTuple):
    """A run as a file has it. Its results have no run id, tag or repeat yet."""

    run: Run
    results: list[Result]
    hashes: list[str]
    """Each result's input_hash; empty where there is none."""
    unsure: set[str]
    """The hashes of the vectors whose parameters the file leaves out or blurs."""


def name_of(value: Any, what: str) -> str:
    if not isinstance(value, str) or not 0 < len(name := value.strip()) <= 300 or not name.isprintable():
        raise InputError(f"{what} needs a name, not {value!r:.80}")
    return name


def read_time(value: Any) -> float:
    """tt-metal notes no time zone. Reading its times as UTC gives one file the same times everywhere."""
    if (seconds := _seconds(str(value).strip())) is None:
        raise InputError(f"{value!r:.40} is no time, such as 2025-09-22T06:08:56")
    return seconds


@lru_cache(maxsize=256)
def _seconds(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        old = text[10:11] == "_"
        moment = (
            datetime.strptime(text, STAMP) if old else datetime.fromisoformat(text.replace("Z", "+00:00"))
        )
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    return None


def read_outcome(
    status: Any, message: Any, exception: Any, suite: str, raised: bool | None = None
) -> Outcome:
    """`status` is as any version writes it: `TestStatus.PASS`, `pass`, `skipped`.

    `raised` says whether a failure is an exception, where the file tells.
    """
    name = str(status).rpartition(".")[2].strip().upper()
    if name not in _STATUSES:
        raise unknown("status", str(status)[:80], _STATUSES)
    found, text = _STATUSES[name], storable(str(exception or ("" if message is None else message)))
    if found == "NOT_RUN":
        kind: Kind = "infrastructure" if "PREVIOUS TIMEOUT" in text else "unsupported"
        return Outcome(found, "invalid" if text.startswith(_INVALID) else kind, text.removeprefix(_INVALID))
    if found == "FAIL_CRASH_HANG":
        return Outcome(found, "timeout" if "TIMED OUT" in text.upper() else "crash", text)
    if text.startswith("DEVICE EXCEPTION"):
        return Outcome("NOT_RUN", "infrastructure", text)
    outcome = read_return((found in ("PASS", "XPASS"), text))
    if failure := outcome.failure:
        if failure.symptom == "reported":  # the file may be one that opsweep 0.1 exported
            failure = failure_in("mismatch", text)
        if raised is None:
            judged = outcome.outputs or (
                failure and failure.check not in (None, "pcc") and not _RAISED.match(text)
            )
            raised = not (judged and found in ("FAIL_ASSERT_EXCEPTION", "XFAIL"))
        outcome = Outcome(found, "exception", text) if raised else replace(outcome, failure=failure)
    if suite.startswith("xfail"):
        found = "XFAIL" if outcome.kind else "XPASS"
    return replace(outcome, status=found)


def to_result(vector: Vector, outcome: Outcome, time: float, **fields: Any) -> Result:
    """`fields` are any more of the result's."""
    return replace(_JOB.result(Task(vector, 0), outcome, ""), **{"time": time, "data_seed": None} | fields)


def output_text(result: Result) -> str:
    """A result's message, with its figures as tt-metal's comparisons word them."""
    if result.status == "NOT_RUN":
        return _INVALID + result.message if result.kind == "invalid" else result.message
    named = {"Max ATOL Delta": result.atol, "Max RTOL Delta": result.rtol, "PCC": result.pcc}
    figures = [f"{name}: {figure}" for name, figure in named.items() if figure is not None]
    stated = read_return((True, result.message)).outputs
    if len(stated) > 1 or (stated and (stated[0].atol, stated[0].pcc) == (result.atol, result.pcc)):
        return result.message
    return ", ".join(filter(None, [*figures, result.message]))
