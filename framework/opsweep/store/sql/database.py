"""A connection pool, and the few things that each SQL database does in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from sqlalchemy import ColumnElement, Connection, Engine, Table
from sqlalchemy.exc import DBAPIError

from opsweep.errors import OpsweepError

Columns = Mapping[str, Sequence[Any]]
"""Rows, as a sequence of values for each column. NaN and the infinities may stand in them."""


class Database(ABC):
    driver_error: ClassVar[type[Exception]]
    begin_snapshot: ClassVar[str]
    """The statement after which a connection sees no other's changes."""
    engine: Engine
    url: str

    @abstractmethod
    def _lock(self, connection: Connection, modules: Collection[str] | None) -> None:
        """Begin a transaction, and wait for those that write to these modules; with None, for all."""

    @abstractmethod
    def _explain(self, error: BaseException) -> OpsweepError:
        """The driver's error as one for users."""

    @abstractmethod
    def insert(self, connection: Connection, table: Table, columns: Columns, on_conflict: str = "") -> int:
        """Write many rows at once, and count those that changed anything. By default a conflict skips one."""

    @abstractmethod
    def among(self, column: ColumnElement[str], texts: Collection[str]) -> ColumnElement[bool]:
        """`IN`, for more values than a statement may have parameters."""

    def prepare(self) -> None:  # noqa: B027
        """Called before the tables are made."""

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (DBAPIError, self.driver_error) as error:
            raise self._explain(getattr(error, "orig", None) or error) from None

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self.reading() as connection:
            connection.exec_driver_sql(self.begin_snapshot)
            yield connection

    @contextmanager
    def writing(self, modules: Collection[str] | None) -> Iterator[Connection]:
        with self.reading() as connection:
            self._lock(connection, modules)
            yield connection
            connection.commit()


def split_constants(columns: Columns) -> tuple[dict[str, Any], dict[str, Sequence[Any]]]:
    """The columns that hold one value, which needs sending only once, and the others (at least one)."""
    constants = {
        name: values[0]
        for name, values in columns.items()
        if len(values) > 1 and values[0] == values[-1] and values.count(values[0]) == len(values)
    }
    return constants, {name: values for name, values in columns.items() if name not in constants}
