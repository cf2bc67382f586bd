"""What an explanation holds."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from opsweep.model import Task
from opsweep.model.outcome import Source
from opsweep.values import plain

Cause = Literal[Source, "arithmetic", "kernel", "state", "module", "unknown"]


class Stage(Struct, frozen=True):
    """The result once one more source of error is let in. A figure that is unknown is None."""

    name: Cause
    passed: bool | None
    pcc: float | None
    error: float | None = None
    """The size of the change that this source makes, as a share of the reference's size (both RMS).

    None also where the only change is to NaN and infinities, which have no size.
    """
    non_finite: int | None = None
    """At how many elements it makes, removes or changes a NaN or an infinity."""


class Region(Struct, frozen=True):
    """The part of an input that an element is computed from."""

    index: str
    """As in Python: `[3, :]`."""
    size: int
    low: float
    high: float


class Element(Struct, frozen=True):
    index: tuple[int, ...]
    got: float
    expected: float
    perfect: float
    """What a perfect kernel gives."""
    inputs: dict[str, float]
    """As stored. Empty unless the op works element by element."""
    regions: dict[str, Region] = {}
    """For any other op. An input is here whole if the reference can't be followed back to it."""


class Block(Struct, frozen=True):
    """The elements that share an exponent with the worst one."""

    start: tuple[int, ...]
    padding: int
    """How many of the block's places lie past the end of the row."""
    elements: tuple[Element, ...]


class Earlier(Struct, frozen=True):
    """A vector that must run before the failing call. It is the failing vector itself if its own calls do."""

    vector_id: str
    params: dict[str, Any]
    data_seed: int

    @classmethod
    def of(cls, task: Task) -> "Earlier":
        return cls(task.vector.id, plain(task.vector.params), task.data_seed)


class Explanation(Struct, frozen=True):
    cause: Cause
    summary: str
    perfect_kernel_passes: bool | None
    """It takes the steps that the library does. None where there is no perfect kernel to try."""
    stages: tuple[Stage, ...] = ()
    output: int | None = None
    """Which of several outputs is explained: the one that fails worst."""
    patterns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    worst: tuple[Element, ...] = ()
    block: Block | None = None
    sequence: tuple[Earlier, ...] = ()
    """For the cause `state`, the shortest that brings the failure back."""
    fused_kernel_passes: bool | None = None
    """Where the library stores several steps, and so fails: whether one perfect kernel would pass."""
    reproduced: bool | None = True
    """Whether a replay failed as on record. None if there was no replay."""

    def record(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields
