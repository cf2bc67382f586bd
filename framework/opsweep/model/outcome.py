"""What running one vector can come to."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from opsweep.model.failure import Failure, most_telling

Status = Literal[
    "PASS",
    "XPASS",
    "XFAIL",
    "NOT_RUN",
    "FAIL_ASSERT_EXCEPTION",
    "FAIL_CRASH_HANG",
    "FAIL_L1_OUT_OF_MEM",
    "FAIL_WATCHER",
    "FAIL_UNSUPPORTED_DEVICE_PERF",
]
Kind = Literal[
    "mismatch",
    "exception",
    "memory",
    "crash",
    "timeout",
    "invalid",
    "unsupported",
    "infrastructure",
    "module",
]
Source = Literal["input_rounding", "output_rounding", "padding"]
"""Where even a perfect kernel's error comes from."""

STATUSES: tuple[Status, ...] = get_args(Status)
KINDS: tuple[Kind, ...] = get_args(Kind)
PASSES: tuple[Status, ...] = ("PASS", "XPASS")
FAILURES: tuple[Status, ...] = tuple(status for status in STATUSES if status.startswith("FAIL"))
"""The unexpected failures. XFAIL is a failure too, but an expected one."""
STOPPED: dict[Kind | None, Failure] = {
    "exception": Failure("exception"),
    "crash": Failure("crash"),
    "timeout": Failure("timeout"),
}
"""The record of a kernel that never gave a result, of which the kind says all."""


class Comparison(Struct, frozen=True):
    """The verdict on one output, with its figures. A figure that is undefined or unknown is None."""

    passed: bool
    message: str = ""
    pcc: float | None = None
    atol: float | None = None
    rtol: float | None = None
    ulp: float | None = None
    floor_pcc: float | None = None
    """The PCC of a perfect kernel: the reference rounded once to the output format."""
    limited: bool = False
    """The output format, not the kernel, limits how good this result can be."""
    failure: Failure | None = None

    def __bool__(self) -> bool:
        return self.passed


class Outcome(Struct, frozen=True):
    """What came of one vector, before it is filed under a run."""

    status: Status
    kind: Kind | None = None
    message: str = ""
    trace: str = ""
    outputs: tuple[Comparison, ...] = ()
    e2e_ms: float | None = None
    extra: dict[str, Any] | None = None
    failure: Failure | None = None
    """None for an exception, crash or timeout in the kernel, of which `kind` says all."""


def outcome_of(outputs: Sequence[Comparison], e2e_ms: float | None = None) -> Outcome:
    """The outcome of a vector whose outputs got these verdicts."""
    passed, notes, failures = all(outputs), [], []
    for index, each in enumerate(outputs):
        if each.message and each.passed == passed:
            notes.append(f"output {index}: {each.message}" if len(outputs) > 1 else each.message)
        if not each.passed:
            failure = each.failure or Failure("reported", phase="judging")
            failures.append(replace(failure, output=index) if len(outputs) > 1 else failure)
    if passed:
        return Outcome("PASS", None, "; ".join(notes), "", tuple(outputs), e2e_ms)
    worst = most_telling(failures)
    kind: Kind = "memory" if worst and worst.check in ("inputs", "memory") else "mismatch"
    return Outcome("FAIL_ASSERT_EXCEPTION", kind, "; ".join(notes), "", tuple(outputs), e2e_ms, None, worst)


def in_call(outcome: Outcome, number: int) -> Outcome:
    """The outcome, saying which of its vector's calls it came from."""
    if number == 1:
        return outcome
    which = "a second call, with the same data" if number == 2 else "a third call, with new data"
    failure = outcome.failure or STOPPED.get(outcome.kind)
    message = f"{outcome.message} (on {which})"
    return replace(outcome, message=message, failure=failure and replace(failure, call=number))
