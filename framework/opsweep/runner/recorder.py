"""Getting results into the store as they arrive, without holding up the workers."""

import threading
from collections.abc import Sequence

from opsweep.model import Result
from opsweep.store import Store

_INTERVAL = 0.25
_ENOUGH = 4000
_TOO_MANY = 3 * _ENOUGH


class Recorder:
    """Writes from a thread of its own, so that a result is stored even while the next vector blocks."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[Result] = []
        self._changed = threading.Condition()
        self._closing = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def add(self, results: Sequence[Result]) -> None:
        with self._changed:
            self._waiting += results
            if len(self._waiting) >= _ENOUGH:
                self._changed.notify_all()
            self._changed.wait_for(lambda: len(self._waiting) < _TOO_MANY or self._error)
        if self._error:
            raise self._error

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        if self._error:
            raise self._error

    def _write(self) -> None:
        closing = False
        while not closing and not self._error:
            with self._changed:
                self._changed.wait_for(lambda: self._closing or len(self._waiting) >= _ENOUGH, _INTERVAL)
                batch, self._waiting, closing = self._waiting, [], self._closing
                self._changed.notify_all()
            try:
                if batch:
                    self._store.append(batch)
            except Exception as error:
                with self._changed:
                    self._error = error
                    self._changed.notify_all()
