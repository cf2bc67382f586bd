"""The default store: one SQLite file, which several processes on one machine can share."""

import sqlite3
import time
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine

from opsweep.errors import InfrastructureError, InputError, OpsweepError
from opsweep.store.base import NoStore
from opsweep.store.sql.store import SqlStore

_LOCK_TIMEOUT = 120.0
_CORRUPT = ("not a database", "malformed", "no such table", "no such column")


class SqliteStore(SqlStore):
    placeholder = "?"

    def __init__(self, url: str, create: bool) -> None:
        self.path = Path(url.partition("://")[2].removeprefix("/"))
        if self.path.is_dir() or self.path.name == ":memory:":
            raise InputError(
                f"a SQLite store must be a file, as in {self.path.parent / 'results/opsweep.db'}"
            )
        if not self.path.exists() and not create:
            raise NoStore(str(self.path))
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"can't make the store {self.path}: {error.strerror}") from None
        self._file, self._create = self.path.absolute(), create
        engine = create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1)
        super().__init__(engine, str(self.path), create)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._file, _LOCK_TIMEOUT, isolation_level=None, check_same_thread=False)
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while self._create:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # This change of mode is one of the few statements that don't wait for a lock.
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)
        # With a write-ahead log this survives a killed process; a power cut may undo the last commits.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA cache_size = -32000")
        connection.execute("PRAGMA wal_autocheckpoint = 16000")
        return connection

    def _lock(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _supersede(self, marks: str) -> str:
        # Without statistics SQLite may pick the index of all latest results instead.
        hint = "INDEXED BY results_by_vector"
        return (
            super()
            ._supersede(marks)
            .replace(" SET ", f" {hint} SET ")
            .replace("AS later", f"AS later {hint}")
        )

    def _explain(self, error: BaseException) -> OpsweepError:
        if any(sign in str(error) for sign in _CORRUPT):
            return InputError(f"{self.path} is corrupt, or not an opsweep store: {error}")
        return InfrastructureError(f"the store {self.path} failed: {error}")
