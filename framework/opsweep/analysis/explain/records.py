"""What an explanation holds."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from opsweep.analysis.signature import quote
from opsweep.model import Outcome, Result, Task
from opsweep.model.outcome import PASSES, Source
from opsweep.values import plain

Cause = Literal[Source, "kernel", "state", "unknown"]


class Stage(Struct, frozen=True):
    """The result once one more source of error is let in. A figure that is unknown is None."""

    name: Cause
    passed: bool | None
    pcc: float | None
    error: float | None = None
    """The size of the change that this source makes, as a share of the reference's size (both RMS)."""
    non_finite: int | None = None
    """At how many elements it makes, removes or changes a NaN or an infinity."""


class Element(Struct, frozen=True):
    index: tuple[int, ...]
    got: float
    expected: float
    perfect: float
    """What a perfect kernel gives."""
    inputs: dict[str, float]
    """As stored. Empty unless the op works element by element."""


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
    """None where there is no perfect kernel to try."""
    stages: tuple[Stage, ...] = ()
    output: int | None = None
    """Which of several outputs is explained: the one that fails worst."""
    patterns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    worst: tuple[Element, ...] = ()
    block: Block | None = None
    sequence: tuple[Earlier, ...] = ()
    """For the cause `state`, the shortest that brings the failure back."""

    def record(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields


def how_it_ends(result: Result | Outcome) -> str:
    return "passes now" if result.status in PASSES else f'ends with "{quote(result.message)}"'


def disagreeing(now: str) -> Explanation:
    """`now` says what the replay did, in place of failing as on record."""
    summary = f"Run alone, it {now}: its module or kernel has changed since the run, or the failure is flaky."
    return Explanation("unknown", summary, None)


def summarise(cause: Cause, dtype: str, perfect_passes: bool | None) -> str:
    if cause != "kernel":
        blame = {
            "input_rounding": f"Storing the inputs in {dtype} causes the error",
            "output_rounding": f"Storing the op's results in {dtype} causes the error",
            "padding": f"The op's result on the tile's zero padding spoils its neighbours in {dtype}",
        }[cause]
        return f"{blame}; a perfect kernel fails too."
    if perfect_passes is False:
        return "The kernel causes most of the error, though a perfect kernel fails too."
    return "The kernel is at fault" + ("; a perfect kernel passes." if perfect_passes else ".")
