"""The default store: one SQLite file, which several processes on one machine can share."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Double, QueuePool, Table, create_engine, func, select

from opsweep.errors import InfrastructureError, InputError, OpsweepError
from opsweep.store.base import NoStore
from opsweep.store.sql.database import Columns, Database, split_constants
from opsweep.store.sql.store import SqlStore

_LOCK_TIMEOUT = 120.0
_ROWS_A_STATEMENT = 250
_CORRUPT = ("not a database", "malformed", "no such table", "no such column", "not decode to UTF-8")
_NOT_OURS_TO_USE = ("unable to open", "readonly database")


class SqliteStore(SqlStore):
    def __init__(self, url: str, create: bool) -> None:
        path = Path(url.partition("://")[2].removeprefix("/"))
        if path.is_dir() or path.name == ":memory:":
            raise InputError(f"a SQLite store must be a file, as in {path.parent / 'results/opsweep.db'}")
        if not path.exists() and not create:
            raise NoStore(str(path))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"can't make the store {path}: {error.strerror}") from None
        self._file = path.resolve()
        if create or all(os.access(each, os.W_OK) for each in (self._file, self._file.parent)):
            super().__init__(_Sqlite(self._file, str(path)), create)
        else:
            super().__init__(database := _ReadOnlySqlite(self._file, str(path)), create)
            database.seal()

    @property
    def spool(self) -> Path:
        """Beside the file, so that the two are moved and deleted together."""
        return self._file.with_name(f"{self._file.name}-spool")


class _Sqlite(Database):
    driver_error = sqlite3.Error
    begin_snapshot = "BEGIN"

    def __init__(self, file: Path, url: str) -> None:
        self._file, self.url = file, url
        self.engine = create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1)

    def _uri(self) -> str:
        return self._file.as_uri()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._uri(), _LOCK_TIMEOUT, isolation_level=None, check_same_thread=False, uri=True
        )
        # With a write-ahead log this survives a killed process; a power cut may undo the last commits.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA cache_size = -32000")
        connection.execute("PRAGMA wal_autocheckpoint = 16000")
        return connection

    def prepare(self) -> None:
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while True:
            try:
                with self.reading() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                return
            except InfrastructureError as error:
                # This change of mode is one of the few statements that don't wait for a lock.
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _lock(self, connection: Connection, modules: Collection[str] | None) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _explain(self, error: BaseException) -> OpsweepError:
        if any(sign in str(error) for sign in _CORRUPT):
            return InputError(f"{self.url} is corrupt, or not an opsweep store: {error}")
        if any(sign in str(error) for sign in _NOT_OURS_TO_USE):
            return InputError(f"can't use the store {self.url}: {error}; it and its folder must be writable")
        return InfrastructureError(f"the store {self.url} failed: {error}")

    def insert(self, connection: Connection, table: Table, columns: Columns, on_conflict: str = "") -> int:
        """Straight to the driver, whose cost is mostly a fixed one for each statement and each value."""
        constants, varying = split_constants(
            {
                name: _with_nan_as_text(values) if isinstance(table.c[name].type, Double) else values
                for name, values in columns.items()
            }
        )
        # Unlike an ON CONFLICT clause, OR IGNORE needs no journal to undo half a statement with.
        head = f"INSERT {'' if on_conflict else 'OR IGNORE'} INTO {table.name}"
        head += f" ({','.join([*constants, *varying])}) SELECT {'?,' * len(constants)} * FROM"
        tail = f"WHERE true ON CONFLICT {on_conflict}" if on_conflict else ""
        width, fixed = len(varying), list(constants.values())
        row, step = f"({','.join('?' * width)})", width * _ROWS_A_STATEMENT
        values = list(chain.from_iterable(zip(*varying.values(), strict=True)))
        cursor, changed = connection.connection.cursor(), 0
        for start in range(0, len(values), step):
            part = values[start : start + step]
            cursor.execute(f"{head} (VALUES {','.join([row] * (len(part) // width))}) {tail}", fixed + part)
            changed += cursor.rowcount
        return changed

    def among(self, column: ColumnElement[str], texts: Collection[str]) -> ColumnElement[bool]:
        each = func.json_each(msgspec.json.encode(texts).decode()).table_valued("value")
        return column.in_(select(each.c.value))


class _ReadOnlySqlite(_Sqlite):
    """A store that this user may not write, or whose folder has no place for SQLite's locks."""

    def __init__(self, file: Path, url: str) -> None:
        super().__init__(file, url)
        # The log is there while someone has the store open, and then the locks are too.
        self._unlocked = not Path(f"{file}-wal").exists()
        self._options = "immutable=1" if self._unlocked else "mode=ro"
        self._written = file.stat().st_mtime_ns

    def _uri(self) -> str:
        return f"{super()._uri()}?{self._options}"

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with super().reading() as connection:
                yield connection
        finally:
            if self._unlocked and self._file.stat().st_mtime_ns != self._written:
                raise InfrastructureError(f"the store {self.url} changed while it was read; try again")

    def prepare(self) -> None:
        """An older schema is upgraded in a copy."""
        self._scratch = tempfile.TemporaryDirectory()
        copy = Path(self._scratch.name, self._file.name)
        with self.reading() as connection, closing(sqlite3.connect(copy)) as target:
            connection.connection.backup(target)
        self._file, self._options, self._unlocked = copy, "mode=rw", False
        self.engine.dispose()

    def seal(self) -> None:
        """What is written to a copy would be lost."""
        if self._options == "mode=rw":
            self._options = "mode=ro"
            self.engine.dispose()


def _with_nan_as_text(numbers: Sequence[Any]) -> Sequence[Any]:
    """SQLite would store NaN as NULL."""
    total = sum(filter(None, numbers))
    return numbers if total == total else ["NaN" if each != each else each for each in numbers]
