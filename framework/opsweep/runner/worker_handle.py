"""One place in a pool, with its device and the worker that sits there now."""

import signal
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field

from opsweep.backends import Backend
from opsweep.isolation import Child
from opsweep.isolation.child import STACK_SIGNAL
from opsweep.model import Result, Task
from opsweep.runner import compilers
from opsweep.runner.activity import Activity
from opsweep.runner.worker import ACTIVITY, ALLOWED, CALL, DEADLINE, PID, SERIAL

MAX_BATCH = 2000
_STACK_SECONDS = 0.1
_UNKILLABLE_SECONDS = 15.0


@dataclass
class Worker:
    child: Child
    ready: bool = False
    """It waits for a batch."""
    module: str | None = None
    """The one that it serves, from its first batch on."""
    pending: deque[Task] = field(default_factory=deque)
    answered: int = 0
    previous: tuple[str, int] | None = None
    """The id and the repeat of the last vector that it ran."""
    batch_size: int = 1
    """It grows while batches get done in time, and falls to what was done when one doesn't."""
    _given: int = 0
    overdue: tuple[int, Activity] | None = None
    """The serial and the activity that ran out of time."""
    kill_at: float | None = None
    leaving: bool = False
    """It has said that it will end."""
    needs_reset: bool = False
    last: Result | None = None
    _step: tuple[float, ...] = ()
    _compiled: float = 0.0
    """The seconds of that step which went into compiling, and so don't count."""

    def give(self, batch: list[Task]) -> None:
        self.ready, self.batch_size = False, min(MAX_BATCH, 4 * len(batch))
        self._given, self.module = len(batch), batch[0].vector.module
        self.pending.extend(batch)
        self.child.send(
            [
                (v.id, v.module, v.suite, v.params, v.invalid, t.data_seed, t.repeat)
                for t in batch
                for v in [t.vector]
            ]
        )

    def expect_exit(self, seconds: float) -> None:
        self.ready, self.leaving, self.kill_at = False, True, time.monotonic() + seconds

    def collect(self) -> list[Result]:
        results = [Result(*fields) for fields in self.child.items()]
        for _ in results:
            self.pending.popleft()
        self.answered += len(results)
        self.last = results[-1] if results else self.last
        if ran := next((each for each in reversed(results) if each.duration_ms), None):
            self.previous = ran.vector_id, ran.repeat
        return results

    def take_back(self) -> list[Task]:
        """The tasks that it won't run after all."""
        unrun, self.pending = list(self.pending), deque()
        if unrun:
            self.batch_size = max(1, self._given - len(unrun))
        return unrun

    @property
    def pid(self) -> int:
        return int(self.child.shared[PID])

    def lingers(self) -> bool:
        """Whether it is still in the timed step that it was in when last asked."""
        shared = self.child.shared
        step, earlier = (shared[SERIAL], shared[ACTIVITY], shared[CALL]), self._step
        if step != earlier:
            self._step, self._compiled = step, 0.0
        return step == earlier and shared[DEADLINE] > 0

    def excuse(self, seconds: float) -> None:
        self._compiled = min(self._compiled + seconds, compilers.MAX_SECONDS)

    def gone(self) -> bool:
        """Whether it has ended. One that is overdue is asked for its stack, and then killed."""
        shared, now = self.child.shared, time.monotonic()
        under_way = int(shared[SERIAL]), Activity(int(shared[ACTIVITY]))
        if self.kill_at is None and 0 < shared[DEADLINE] < now - self._compiled:
            self.overdue, self.kill_at = under_way, now + _STACK_SECONDS
            self.child.send_signal(STACK_SIGNAL)
        elif self.kill_at is not None and now > self.kill_at:
            self.child.send_signal(signal.SIGKILL)
        # A process that is stuck in a driver ignores even SIGKILL.
        return self.child.ended() or (self.kill_at is not None and now > self.kill_at + _UNKILLABLE_SECONDS)

    def allowed(self) -> float:
        """The seconds that its last step had."""
        return self.child.shared[ALLOWED]

    def last_call(self) -> int:
        return int(self.child.shared[CALL])

    def last_step(self) -> Activity:
        """What ended it. IDLE if its first pending task had no part in that."""
        shared = self.child.shared
        serial, activity = self.overdue or (int(shared[SERIAL]), Activity(int(shared[ACTIVITY])))
        return activity if serial > self.answered and self.pending else Activity.IDLE


@dataclass
class Seat:
    backend: Backend
    """With this seat's device in its options."""
    worker: Worker | None = None
    resetting: Future[None] | None = None
    strikes: int = 0
    """Workers in a row that ended without a verdict."""
    retired: bool = False
    misconfigured: bool = False
    """It retired for a reason that no reset would mend."""
    batch_size: int = 1
    """Where its next worker starts, so that a small, quick module goes to one worker and not to all."""
