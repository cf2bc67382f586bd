"""The workers of one sweep, and the loop that keeps them busy."""

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import wait

import numpy as np
from msgspec.structs import replace

from opsweep.analysis.accuracy import worker
from opsweep.analysis.accuracy.records import Description, Scope, Special
from opsweep.analysis.accuracy.worker import DONE, HIGH, LOW, SINCE, STAGE, STAGES, Ready
from opsweep.analysis.subject import Subject
from opsweep.backends import Backend, BackendOptions, get_backend
from opsweep.errors import InfrastructureError, OpsweepError
from opsweep.isolation import Child, ChildFailed, Template, threads_for_each
from opsweep.isolation.calls import last_words
from opsweep.runner.pool import places_for

_TICK = 0.1
_BATCH_CHUNKS = 128
"""A batch costs one call more than its chunks, for the step into it."""
_CLOSE_SECONDS = 20.0
_log = logging.getLogger(__name__)


@dataclass
class _Member:
    child: Child
    device: str | None
    batch: range | None = None
    idle: bool = False

    def where(self) -> str:
        """What it is working on. Empty if that is no input."""
        shared = self.child.shared
        if (stage := STAGES[int(shared[STAGE])]) == "setup":
            return ""
        return f"in the {stage}, on inputs from {shared[LOW]:.9g} to {shared[HIGH]:.9g}"


class Team:
    """The first worker finds out the backend and the amount of work. The others start once it has."""

    def __init__(
        self, template: Template, subject: Subject, scope: Scope, workers: int | None, timeout: float
    ) -> None:
        self._template, self._subject, self._scope = template, subject, scope
        self._workers, self._timeout = workers, timeout
        self._members: list[_Member] = []
        self._waiting: deque[range] = deque()
        self._backend: Backend | None = None
        self._threads, self._size = 1, 0
        self._cells: dict[int, np.ndarray] = {}
        self._specials: dict[int, Special] = {}

    def run(
        self, progress: Callable[[int, int], None]
    ) -> tuple[np.ndarray, tuple[Special, ...], Description]:
        self._template.preload([worker.__name__, f"{__package__}.meter", f"{__package__}.loops:warm_up"])
        try:
            self._start(self._subject.device)
            while not self._size or self._waiting or any(each.batch for each in self._members):
                children = [each.child for each in self._members]
                connections = [each.connection for each in children if not each.hung_up]
                wait([*connections, *(each.exit_pipe for each in children)], _TICK)
                for member in self._members:
                    self._attend(member)
                if self._size:
                    progress(self._done(), self._size)
        except KeyboardInterrupt:
            if self._size:
                places = filter(None, (each.where() for each in self._members))
                _log.warning("; ".join([f"stopped after {self._done():,} of {self._size:,} inputs", *places]))
            raise
        finally:
            self._close()
        cells = np.concatenate([self._cells[start] for start in sorted(self._cells)])
        return cells, tuple(self._specials[at] for at in sorted(self._specials)), self._described

    def _done(self) -> int:
        return int(sum(each.child.shared[DONE] for each in self._members))

    def _start(self, device: str | None) -> None:
        child = self._template.fork(f"{worker.__name__}:serve")
        self._members.append(_Member(child, device))
        child.send((replace(self._subject, device=device), self._scope))

    def _attend(self, member: _Member) -> None:
        child = member.child
        # In this order, so that whatever it said before it ended is read.
        ended, answers = child.ended(), child.answers()
        for answer in answers:
            if isinstance(answer, ChildFailed):
                raise self._failure(member, str(answer))
            if isinstance(answer, OpsweepError):
                raise answer
            if member.batch:
                self._cells[member.batch.start], specials, self._described = answer
                self._specials |= specials
            elif not self._size:
                self._plan(answer)
            member.batch = self._waiting.popleft() if self._waiting else None
            member.idle = member.batch is None
            if member.batch:
                child.send((member.batch, self._threads))
        if ended:
            raise self._lost(member, last_words(child))
        if 0 < child.shared[SINCE] < time.monotonic() - self._timeout:
            raise self._lost(member, f"took more than {self._timeout:g} s")

    def _plan(self, ready: Ready) -> None:
        layout, device = ready.layout, self._subject.device
        self._backend = get_backend(ready.backend, BackendOptions(device))
        places = places_for(self._backend, self._workers, ready.has_fixture)
        # Several batches for each worker, so that all end at about the same time.
        chunks = len(layout.ranks) // (8 * len(places) * layout.chunk)
        self._waiting.extend(layout.batches(min(max(chunks, 1), _BATCH_CHUNKS)))
        self._size, self._members[0].device = layout.size, places[0]
        if self._backend.resource != "CPU":  # The reference still runs on the host.
            self._threads = threads_for_each(len(places))
        for place in places[1 : len(self._waiting)]:
            self._start(place)

    def _failure(self, member: _Member, what: str) -> ChildFailed:
        text = f"{self._subject.op or self._subject.module} {what}"
        if where := member.where():
            text += f"\nthat was {where}; --between can narrow them down"
        return ChildFailed(text)

    def _lost(self, member: _Member, what: str) -> ChildFailed:
        """The error for a worker that crashed or hung, which may have left its device unusable."""
        failure = self._failure(member, what)
        self._members.remove(member)
        member.child.close()
        if self._backend:
            try:
                get_backend(self._backend.name, BackendOptions(member.device)).reset()
            except InfrastructureError as error:
                return ChildFailed(f"{failure}\n{error}")
        return failure

    def _close(self) -> None:
        """Idle workers get to close their devices. The others are killed."""
        try:
            idle = [each.child for each in self._members if each.idle]
            for child in idle:
                child.send(None)
            for child in idle:
                wait([child.exit_pipe], _CLOSE_SECONDS)
        finally:
            for member in self._members:
                member.child.close()
