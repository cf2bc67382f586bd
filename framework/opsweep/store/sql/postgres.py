"""A team's store on PostgreSQL."""

import math
import os
import re
import ssl
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import ColumnElement, Connection, Double, Table, Text, any_, cast, create_engine, func, select
from sqlalchemy.dialects.postgresql import JSON

from opsweep.credentials import hide_secrets
from opsweep.errors import InfrastructureError, InputError, OpsweepError
from opsweep.store.addresses import Address
from opsweep.store.sql.database import Columns, Database, split_constants
from opsweep.store.sql.store import SqlStore

_LOCK_SPACE = crc32(b"opsweep") >> 1
_LOCKS = 64
"""Writers wait for each other only if their modules fall under the same one of these."""
_DEFAULTS = {
    "application_name": "opsweep",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
# Every statement has an index made for it, but the planner's statistics never know the newest run.
_BY_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off;"
_PLACE = {"host": "PGHOST", "port": "PGPORT", "dbname": "PGDATABASE", "service": "PGSERVICE"}
_LOCAL = re.compile(r"|[/@].*|localhost|127(\.\d+){3}|::1")
_USERS_FAULT = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied|"
    r"no schema has been selected|certificate|does not support SSL|invalid \w+ value|"
    r"invalid (port|connection option|integer value)"
)


class PostgresStore(SqlStore):
    def __init__(self, url: str, create: bool) -> None:
        super().__init__(_Postgres(Address.parse(url)._replace(scheme="postgresql")), create)


class _Postgres(Database):
    driver_error = psycopg.Error
    begin_snapshot = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {_BY_INDEX}"

    def __init__(self, address: Address) -> None:
        try:
            stated = conninfo_to_dict(f"postgresql://{address.place}", **address.options)
        except psycopg.Error as error:
            raise InputError(f"can't read the URL {address.shown()}: {_one_line(error)}") from None
        # The spool is found by the URL, which must therefore tell two servers apart.
        implied = {
            name: text
            for name, variable in _PLACE.items()
            if name not in stated and (text := os.environ.get(variable))
        }
        self.url = address._replace(options=address.options | implied).shown()
        login = {"user": address.user, "password": address.password}
        options = _DEFAULTS | _verified_tls(stated) | {name: text for name, text in login.items() if text}
        self.engine = create_engine(
            "postgresql+psycopg://",
            # A prepared statement would keep the plan that it got while the tables were small.
            connect_args=options | stated | {"prepare_threshold": None},
            pool_pre_ping=True,
            max_overflow=-1,
            use_native_hstore=False,
        )

    def _lock(self, connection: Connection, modules: Collection[str] | None) -> None:
        locks = range(_LOCKS) if modules is None else {crc32(name.encode()) % _LOCKS for name in modules}
        connection.exec_driver_sql(
            # A writer whose machine dies must not keep its locks for long.
            "SET LOCAL idle_in_transaction_session_timeout = '60s';"
            + _BY_INDEX
            + "".join(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {lock});" for lock in sorted(locks))
        )

    def _explain(self, error: BaseException) -> OpsweepError:
        why = _one_line(error)
        if "does not support SSL" in why:
            why += "; to go without TLS, add ?sslmode=disable to the URL"
        if _USERS_FAULT.search(why):
            return InputError(f"can't use the store {self.url}: {why}")
        return InfrastructureError(f"the store {self.url} failed: {why}")

    def insert(self, connection: Connection, table: Table, columns: Columns, on_conflict: str = "") -> int:
        """Each column travels as one JSON array. That is as quick as COPY, which can't skip a conflict."""
        constants, varying = split_constants(columns)
        names = [*constants, *varying]
        kinds = {
            name: table.c[name].type.compile(connection.dialect).partition(" COLLATE")[0] for name in names
        }
        values = ",".join(f"CAST({'%s' if name in constants else name} AS {kinds[name]})" for name in names)
        arrays = ",".join(["json_array_elements_text(CAST(%s AS json))"] * len(varying))
        texts = [
            msgspec.json.encode(_spelled(each) if isinstance(table.c[name].type, Double) else each).decode()
            for name, each in varying.items()
        ]
        return connection.exec_driver_sql(
            f"INSERT INTO {table.name} ({','.join(names)}) SELECT {values} FROM ROWS FROM ({arrays}) "
            f"AS given ({','.join(varying)}) ON CONFLICT {on_conflict or 'DO NOTHING'}",
            (*constants.values(), *texts),
        ).rowcount

    def among(self, column: ColumnElement[str], texts: Collection[str]) -> ColumnElement[bool]:
        each = func.json_array_elements_text(cast(cast(msgspec.json.encode(texts).decode(), Text), JSON))
        return column == any_(func.array(select(each).scalar_subquery()))


def _verified_tls(stated: dict[str, Any]) -> dict[str, str]:
    """libpq's own default checks no certificate. Ours does, unless the server is on this machine."""

    def setting(name: str) -> str:
        return str(stated.get(name) or os.environ.get(f"PG{name.upper()}", ""))

    hosts = (setting("host") or setting("hostaddr")).split(",")
    if setting("sslmode") or all(map(_LOCAL.fullmatch, hosts)):
        return {}
    if setting("sslrootcert") or Path(os.path.expanduser("~/.postgresql/root.crt")).exists():
        return {"sslmode": "verify-full"}
    return {"sslmode": "verify-full", "sslrootcert": ssl.get_default_verify_paths().cafile or "system"}


def _spelled(numbers: Sequence[Any]) -> Sequence[Any]:
    """JSON has no NaN or infinity, but PostgreSQL reads their names."""
    finite = math.isfinite(sum(filter(None, numbers)))
    return numbers if finite else [None if each is None else repr(float(each)) for each in numbers]


def _one_line(error: BaseException) -> str:
    return hide_secrets(" ".join(str(error).strip().partition("\n")[0].split()))
