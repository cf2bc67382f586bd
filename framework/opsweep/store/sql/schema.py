"""The tables, and how a database comes to have the current ones.

A change here needs a migration in `migrations/versions`, and its revision in `REVISIONS`.
"""

from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
    inspect,
)

from opsweep.errors import InputError
from opsweep.store.base import FIGURES

REVISIONS = ("0001", "0002", "0003")
VERSION_TABLE = "opsweep_version"
_MIGRATIONS = Path(__file__).with_name("migrations")

metadata = MetaData()
# SQLite numbers rows by itself only for a key that is declared INTEGER.
_Key = BigInteger().with_variant(Integer, "sqlite")
# Prefixes are looked up as ranges, which needs the order of bytes and not that of a language.
_Id = Text().with_variant(Text(collation="C"), "postgresql")


def _required(kind: Any, *names: str) -> list[Column]:
    return [Column(name, kind, nullable=False) for name in names]


suites = Table(
    "suites",
    metadata,
    Column("key", _Key, primary_key=True),
    *_required(Text, "module", "name", "tag", "digest", "thinning"),
    *_required(BigInteger, "size", "invalid"),
    *_required(Double, "created"),
    # A large version is written in many transactions, and counts only once it is complete.
    *_required(Boolean, "archived", "complete"),
    Index("suites_identity", "module", "name", "tag", "digest", unique=True),
)

# No index on `id`: random keys would make generation several times slower, and ids are seldom looked up here.
vectors = Table(
    "vectors",
    metadata,
    *_required(BigInteger, "suite_key", "position"),
    *_required(_Id, "id"),
    *_required(Text, "params"),
    Column("invalid", Text),
    PrimaryKeyConstraint("suite_key", "position"),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Double, "started"),
    Column("finished", Double),
    *_required(Text, "tag", "backend", "device", "host", "user", "commit", "branch", "versions", "request"),
    *_required(Boolean, "dirty"),
    *_required(BigInteger, "seed"),
    *(Column(name, Text, nullable=False, server_default="") for name in ("project", "folder")),
    *(
        Column(name, Text, nullable=False, server_default="{}")
        for name in ("fingerprints", "commits", "commit_order")
    ),
    Column("errors", Text, nullable=False, server_default="[]"),
    Column("planned", BigInteger),
    Column("tree", Text, nullable=False, server_default=""),
    *(Column(name, Text, nullable=False, server_default="{}") for name in ("edits", "sources", "libraries")),
)


class Group(NamedTuple):
    run_id: str
    module: str
    suite: str
    tag: str
    backend: str
    arch: str
    status: str
    kind: str | None
    limited: bool


# What a run's results share by the thousand is stored once, which makes writing them much cheaper.
groups = Table(
    "result_groups",
    metadata,
    Column("key", _Key, primary_key=True),
    *_required(_Id, "run_id"),
    *_required(Text, "module", "suite", "tag", "backend", "arch", "status"),
    Column("kind", Text),
    *_required(Boolean, "limited"),
    # No result in the group has a later time.
    *_required(Double, "until"),
    Index("result_groups_by_run", "run_id"),
    Index("result_groups_by_suite", "module", "suite"),
)

rows = Table(
    "result_rows",
    metadata,
    Column("key", _Key, primary_key=True),
    *_required(BigInteger, "group_key"),
    *_required(Boolean, "latest"),
    *_required(_Id, "run_id", "vector_id"),
    *_required(Integer, "repeat"),
    Column("data_seed", BigInteger),
    *_required(Double, "time", "duration_ms"),
    *(Column(name, Double) for name in FIGURES),
    *_required(Text, "params", "message", "extra", "trace"),
    Column("failure", Text),
    # Both begin with what a run keeps fixed, so a write touches no more pages as history grows.
    Index("result_rows_identity", "run_id", "vector_id", "repeat", unique=True),
    # Counts, pages and searches for a seed are answered from this one alone.
    Index("result_rows_by_group", "group_key", "latest", "key", "data_seed"),
)

_RESULTS_VIEW = """CREATE VIEW results AS
SELECT r.run_id, r.vector_id, r.repeat, g.module, g.suite, g.tag, r.params, g.backend, g.arch, g.status,
g.kind, r.data_seed, r.time, r.duration_ms, r.message, r.trace, r.pcc, r.atol, r.rtol, r.ulp, r.floor_pcc,
g.limited, r.e2e_ms, r.extra, r.latest, r.failure
FROM result_rows AS r JOIN result_groups AS g ON g.key = r.group_key WHERE g.run_id <> ''"""

# Alembic's own table. Reading and stamping it here spares every command Alembic's slow import.
_version = Table(
    VERSION_TABLE,
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name=f"{VERSION_TABLE}_pkc"),
)


def revision(connection: Connection, url: str) -> str | None:
    """The database's revision; None if it is empty."""
    tables = inspect(connection).get_table_names()
    if VERSION_TABLE not in tables:
        if tables:
            raise InputError(f"{url} is not an opsweep store: it has another program's table {min(tables)!r}")
        return None
    found = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if found is None:
        raise InputError(f"{url} is corrupt: its table {VERSION_TABLE} is empty")
    if found not in REVISIONS:
        raise InputError(
            f"{url} was made by a newer opsweep (schema {found}; this one knows up to {REVISIONS[-1]}); "
            "upgrade opsweep"
        )
    return str(found)


def create(connection: Connection) -> None:
    metadata.create_all(connection, checkfirst=False)
    connection.exec_driver_sql(_RESULTS_VIEW)
    _version.create(connection)
    connection.execute(_version.insert().values(version_num=REVISIONS[-1]))


def migrate(connection: Connection, to: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, to)
