"""The tables, and how a database comes to have the current ones.

A change here needs a migration in `migrations/versions`, and its revision in `REVISIONS`.
"""

from pathlib import Path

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
    select,
    text,
)

from opsweep.errors import InputError

REVISIONS = ("0001",)
VERSION_TABLE = "opsweep_version"

metadata = MetaData()
# SQLite numbers rows by itself only for a key that is declared INTEGER.
_Key = BigInteger().with_variant(Integer, "sqlite")


def _required(kind: type, *names: str) -> list[Column]:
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
    *_required(Text, "id", "params"),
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
)

GROUP = ("module", "suite", "tag", "backend", "status", "kind", "limited")
results = Table(
    "results",
    metadata,
    Column("key", _Key, primary_key=True),
    *_required(Text, "run_id", "vector_id", "module", "suite", "tag", "backend", "arch", "status"),
    Column("kind", Text),
    *_required(Integer, "repeat"),
    Column("data_seed", BigInteger),
    *_required(Double, "time", "duration_ms"),
    *(Column(name, Double) for name in ("pcc", "atol", "rtol", "ulp", "floor_pcc", "e2e_ms")),
    *_required(Boolean, "limited"),
    Column("latest", Boolean, nullable=False, server_default=text("true")),
    *_required(Text, "params", "message", "extra", "trace"),
    Index("results_identity", "run_id", "vector_id", "repeat", unique=True),
    Index("results_by_vector", "vector_id", "latest"),
    # Summaries are read from these two alone.
    Index("results_by_run", "run_id", *GROUP),
    Index("results_by_group", "latest", *GROUP),
)

# Alembic's own table. Reading and stamping it here spares every command Alembic's slow import.
_version = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))


def revision(connection: Connection, url: str) -> str | None:
    """The database's revision; None if it has none of opsweep's tables."""
    tables = set(inspect(connection).get_table_names())
    if VERSION_TABLE not in tables:
        if taken := tables & set(metadata.tables):
            raise InputError(f"{url} is not an opsweep store: it has another program's table {min(taken)!r}")
        return None
    found = connection.scalar(select(_version.c.version_num))
    if found not in REVISIONS:
        raise InputError(
            f"{url} was made by a newer opsweep (schema {found}; this one knows up to {REVISIONS[-1]}); "
            "upgrade opsweep"
        )
    return str(found)


def create(connection: Connection) -> None:
    metadata.create_all(connection, checkfirst=False)
    _version.create(connection)
    connection.execute(_version.insert().values(version_num=REVISIONS[-1]))


def migrate(connection: Connection, to: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, to)
