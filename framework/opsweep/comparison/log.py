"""The comparisons that fail inside a module's own `run`, which keeps its tensors to itself."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from opsweep.model import Comparison

if TYPE_CHECKING:
    from opsweep.comparison.scene import Scene

_KEPT = 8
_OPEN: ContextVar[FailureLog | None] = ContextVar("failure_log", default=None)


class Logged(NamedTuple):
    verdict: Comparison
    scene: Scene | None
    """None for a result of the wrong shape or dtype."""


class FailureLog(list[Logged]):
    """Inside `with`, it gets the first few calls of `compare` that fail."""

    def __enter__(self) -> FailureLog:
        self._token = _OPEN.set(self)
        return self

    def __exit__(self, *_: Any) -> None:
        _OPEN.reset(self._token)


def note(verdict: Comparison, scene: Scene | None) -> None:
    if (log := _OPEN.get()) is not None and len(log) < _KEPT:
        log.append(Logged(verdict, scene))
