"""What a worker can be doing, and whose fault a mishap then is."""

from enum import IntEnum

from opsweep.model import Failure, Kind, Outcome
from opsweep.model.failure import Phase, Symptom


class Activity(IntEnum):
    IDLE = 0
    MODULE = 1
    """Importing a module, or opening its own device fixture."""
    DEVICE = 2
    INPUTS = 3
    REFERENCE = 4
    KERNEL = 5
    """The op, or the whole of a module's own `run`. Only this has the vector's timeout."""
    JUDGING = 6
    CHECKING = 7
    """Checking the device after a failure."""


_PHASES: dict[Activity, Phase] = {
    Activity.INPUTS: "inputs",
    Activity.REFERENCE: "reference",
    Activity.KERNEL: "kernel",
    Activity.JUDGING: "judging",
}
ACTIVITIES = {phase: activity for activity, phase in _PHASES.items()}


def outside_the_kernel(
    activity: Activity, symptom: Symptom, what: str, trace: str, blamed: bool = False
) -> Outcome:
    """The outcome of a vector that went wrong before or after its kernel ran, which says nothing of the op.

    What goes wrong while judging is opsweep's own failure, unless the module is `blamed` for it.
    """
    if activity is Activity.CHECKING:
        return Outcome("NOT_RUN", "infrastructure", f"the device failed its check: {what}", trace)
    doing = {Activity.INPUTS: "making the inputs", Activity.REFERENCE: "the reference"}.get(
        activity, "judging"
    )
    kind: Kind = "infrastructure" if activity is Activity.JUDGING and not blamed else "module"
    return Outcome(
        "NOT_RUN", kind, f"{doing} failed: {what}", trace, failure=Failure(symptom, phase=_PHASES[activity])
    )
