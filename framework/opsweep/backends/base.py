"""What every backend does.

Importing a backend's module and making an instance must be cheap, and must not touch a device: the
controller does both. Heavy libraries load inside the methods that run in a worker.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from opsweep.model import Outcome, Status

if TYPE_CHECKING:
    from torch import Tensor

    from opsweep.ops.call import Call


class BackendOptions(Struct, frozen=True):
    device: str | None = None
    """`--device` in the controller. In a worker, its own entry of `devices()`, if there are any."""
    watcher: bool = False
    device_perf: bool = False


class Backend(ABC):
    name: ClassVar[str]
    description: ClassVar[str]
    libraries: ClassVar[tuple[str, ...]] = ("torch",)
    """The libraries under test. Runs record their versions, and workers start with them imported."""

    def __init__(self, options: BackendOptions | None = None) -> None:
        self.options = options or BackendOptions()
        self.untimed: Callable[[float], AbstractContextManager[None]] = lambda _seconds: nullcontext()
        """`with self.untimed(seconds)` stops the vector's hang timer, for at most that long."""

    # In the controller.

    def devices(self) -> list[str] | None:
        """One entry for each device, which then gets a worker. None for a worker a core."""
        return None

    def environment(self) -> dict[str, str]:
        """Variables that a worker needs before it imports anything."""
        return {}

    def reset(self) -> None:  # noqa: B027
        """Recover `options.device` after a hang or crash. Raises `InfrastructureError` if it stays dead."""

    # In both.

    @property
    def arch(self) -> str:
        """The kind of hardware. A worker reads it again once the device is open."""
        return "cpu"

    # In a worker.

    def prepare(self) -> None:  # noqa: B027
        """Called once, before any sweep module is imported."""

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Open the device, and yield what a module's `run` gets as `device`."""
        yield self.options.device

    @abstractmethod
    def execute(self, call: Call, device: Any) -> list[Tensor]:
        """Run one op on operands that are already drawn, and return its outputs on the host.

        Raises `Unsupported` for a combination that the backend can't do.
        """

    def classify(self, message: str) -> Status:
        """The status for an exception with this text."""
        if "Out of Memory: Not enough space to allocate" in message:
            return "FAIL_L1_OUT_OF_MEM"
        return "FAIL_ASSERT_EXCEPTION"

    def finish(self, outcome: Outcome, device: Any) -> Outcome:
        """The last word on a vector, such as device timings in `extra`."""
        return outcome
