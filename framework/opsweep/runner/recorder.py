"""Getting results into the store as they arrive, without holding up the workers or losing any.

One thread writes them to the spool several times a second. Another takes them from there to the store,
and keeps trying while the store is slow, locked or away.
"""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from opsweep.errors import InfrastructureError, OpsweepError
from opsweep.model import Result, Run
from opsweep.store import Count, Filter, Store
from opsweep.store.base import as_counts, count_key, log
from opsweep.store.intake import with_storable_text
from opsweep.store.spool import Outbox

_INTERVAL = 0.25
_ENOUGH = 4000
_TOO_MANY = 3 * _ENOUGH
_RETRY = 2.0
PATIENCE = 30.0
"""How long the end of a run waits for a store that neither answers nor fails."""


class Recorder:
    """`add` and `close` raise only if results can go neither to the spool nor to the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._results: list[Result] = []
        self._runs: list[Run] = []
        self._totals: Counter[tuple] = Counter()
        self._changed = threading.Condition()
        self._closing = self._spooled_all = self._fresh = self._given_up = False
        self._answered = time.monotonic()
        self._fatal: Exception | None = None
        self._trouble: Exception | None = None
        self.undelivered = ""
        """After `close`: why results still wait in the spool, if any do."""
        try:
            self._outbox: Outbox | None = Outbox.new(store.spool)
        except OSError as error:
            self._outbox = None
            log.warning(f"warning: without a spool, this run stops if the store goes away: {error}")
        self._spooler = threading.Thread(target=self._spool, daemon=True)
        self._courier = threading.Thread(target=self._deliver, daemon=True)
        self._spooler.start()
        self._courier.start()

    def add(self, results: Sequence[Result]) -> None:
        with self._changed:
            self._results += results
            if len(self._results) >= _ENOUGH:
                self._changed.notify_all()
            self._changed.wait_for(lambda: len(self._results) < _TOO_MANY or self._fatal)
        if self._fatal:
            raise self._fatal

    def put_run(self, run: Run) -> None:
        """The store gets it after the results that were added before."""
        with self._changed:
            self._runs.append(run)

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._spooler.join()
        self._answered = time.monotonic()
        try:
            while self._courier.is_alive() and time.monotonic() < self._answered + PATIENCE:
                self._courier.join(_INTERVAL)
        finally:
            self._given_up = True
            if self._outbox and self._outbox.waiting():
                why = self._trouble or f"the store {self._store.url} doesn't answer"
                self.undelivered = (
                    f"{why}\nresults wait in {self._store.spool}; the next command that reaches the store "
                    "delivers them, as does `opsweep sync`"
                )
        if self._fatal:
            raise self._fatal

    def counts(self, run_id: str) -> list[Count]:
        """After `close`: the whole run's; or, without the store, those of the results added here."""
        if not self.undelivered:
            with suppress(InfrastructureError):
                return self._store.counts(Filter(run_ids=(run_id,)))
        return self.own_counts()

    def own_counts(self) -> list[Count]:
        return as_counts(self._totals)

    def _spool(self) -> None:
        last = False
        while not last:
            with self._changed:
                self._changed.wait_for(lambda: self._closing or len(self._results) >= _ENOUGH, _INTERVAL)
                results, runs, last = self._results, self._runs, self._closing
                self._results, self._runs = [], []
                self._changed.notify_all()
            try:
                if results or runs:
                    self._keep(with_storable_text(results), runs)
            except Exception as error:
                self._fatal, last = error, True
            with self._changed:
                self._fresh, self._spooled_all = self._fresh or bool(results), last
                self._changed.notify_all()

    def _keep(self, results: Sequence[Result], runs: Sequence[Run]) -> None:
        self._totals.update(map(count_key, results))
        if self._outbox:
            with suppress(OSError):  # the store may be on another disk
                self._outbox.put(results, runs)
                return
        try:
            self._store.append(results)
            for run in runs:
                self._store.join_run(run)
        except OpsweepError as error:
            raise InfrastructureError(
                f"{error}\nthe spool {self._store.spool} can't take results either, so the run stops here; "
                "`opsweep run --resume` goes on with it"
            ) from None

    def _deliver(self) -> None:
        if not self._outbox:
            return
        last = False
        while not last and not self._given_up:
            with self._changed:
                if self._trouble:
                    self._changed.wait_for(lambda: self._spooled_all, _RETRY)
                else:
                    self._changed.wait_for(lambda: self._spooled_all or self._fresh)
                last, self._fresh = self._spooled_all, False
            try:
                for _ in self._outbox.deliver(self._store):
                    self._answered, self._trouble = time.monotonic(), None
                    if self._given_up:
                        break
            except Exception as error:
                if not self._trouble and not last:
                    log.warning(f"warning: {error}; the run goes on, and its results are spooled")
                self._trouble = error
        self._outbox.close()
