"""`--device-perf`: each vector's time on the device, from TT-NN's profiler."""

from collections import Counter
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from opsweep.model import Outcome

ENVIRONMENT = {
    "TT_METAL_DEVICE_PROFILER": "1",
    "TT_METAL_PROFILER_MID_RUN_DUMP": "1",
    "TT_METAL_PROFILER_CPP_POST_PROCESS": "1",
}
_UNREADABLE = (AttributeError, RuntimeError, TypeError)


def with_durations(outcome: Outcome, device: Any) -> Outcome:
    """The profiler is read after a failure too, or its programs would count towards the next vector."""
    try:
        durations, why_not = _read(device), "the profiler recorded no program"
    except _UNREADABLE as error:
        durations, why_not = (
            {},
            f"the profiler can't be read: {str(error).partition('backtrace:')[0].strip()}",
        )
    if outcome.status != "PASS":
        return outcome
    if not durations:
        return replace(outcome, status="FAIL_UNSUPPORTED_DEVICE_PERF", kind="exception", message=why_not)
    return replace(outcome, extra={**(outcome.extra or {}), "device_perf": durations})


def discard(device: Any) -> None:
    """Keep the programs so far out of the next vector's time."""
    with suppress(*_UNREADABLE):
        _read(device)


def _read(device: Any) -> dict[str, int]:
    """Nanoseconds under the profiler's column names: summed over a chip's programs, for the slowest chip."""
    import ttnn

    ttnn.ReadDeviceProfiler(device)
    slowest: Counter[str] = Counter()
    for programs in ttnn.get_latest_programs_perf_data().values():
        chip: Counter[str] = Counter()
        for program in programs:
            chip.update({name: each.duration for name, each in program.program_analyses_results.items()})
        slowest |= chip
    return dict(slowest)
