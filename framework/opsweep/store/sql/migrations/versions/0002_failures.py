"""Each failure has a record, a shrunk vector is a result, and a run says what it was to test."""

import sqlalchemy as sa
from alembic import op
from msgspec.structs import asdict

from opsweep.model import Failure, Kind
from opsweep.store.intake import failure_text
from opsweep.store.upgrade import failure_in, shrunk_result

revision = "0002"
down_revision = "0001"
_PAGE = 20_000
_WORDED: dict[Kind, str] = {"mismatch": "1 = 1", "exception": "substr(message, 1, 14) = 'AssertionError'"}
_OF_KIND = "group_key IN (SELECT key FROM result_groups WHERE kind = :kind)"


def upgrade() -> None:
    connection = op.get_bind()
    op.execute("DROP VIEW results")
    op.add_column("result_rows", sa.Column("failure", sa.Text))
    empty = {"project": "", "folder": ""} | dict.fromkeys(["fingerprints", "commits", "commit_order"], "{}")
    empty["errors"] = "[]"
    for name, default in empty.items():
        op.add_column("runs", sa.Column(name, sa.Text, nullable=False, server_default=default))
    op.add_column("runs", sa.Column("planned", sa.BigInteger))
    _record_failures(connection)
    _move_shrunk(connection)
    op.drop_column("suites", "shrunk")
    op.execute(
        """CREATE VIEW results AS
        SELECT r.run_id, r.vector_id, r.repeat, g.module, g.suite, g.tag, r.params, g.backend, g.arch,
        g.status, g.kind, r.data_seed, r.time, r.duration_ms, r.message, r.trace, r.pcc, r.atol, r.rtol,
        r.ulp, r.floor_pcc, g.limited, r.e2e_ms, r.extra, r.latest, r.failure
        FROM result_rows AS r JOIN result_groups AS g ON g.key = r.group_key WHERE g.run_id <> ''"""
    )


def _record_failures(connection: sa.Connection) -> None:
    update = "UPDATE result_rows SET failure = :failure WHERE "
    for kind in ("exception", "crash", "timeout"):
        values = {"kind": kind, "failure": failure_text(failure_in(kind, ""))}
        connection.execute(sa.text(update + _OF_KIND), values)
    # There are few different records, so only the keys are kept, and one statement sets thousands of rows.
    keys: dict[Failure | None, list[int]] = {}
    for kind, condition in _WORDED.items():
        query = sa.text(f"SELECT key, message FROM result_rows WHERE {_OF_KIND} AND {condition}")
        for key, message in connection.execute(query.execution_options(yield_per=_PAGE), {"kind": kind}):
            keys.setdefault(failure_in(kind, message), []).append(key)
    for failure, alike in keys.items():
        for start in range(0, len(alike), _PAGE):
            listed = ",".join(map(str, alike[start : start + _PAGE]))
            connection.execute(sa.text(f"{update}key IN ({listed})"), {"failure": failure_text(failure)})


def _move_shrunk(connection: sa.Connection) -> None:
    query = """SELECT suites.*, params FROM suites JOIN vectors ON suite_key = key
        WHERE shrunk <> '' AND complete ORDER BY created"""
    found = [shrunk_result(dict(row), row["params"]) for row in connection.execute(sa.text(query)).mappings()]
    groups, rows = (
        sa.Table(name, sa.MetaData(), autoload_with=connection) for name in ("result_groups", "result_rows")
    )
    for result in {each.vector_id: each for each in found}.values():
        fields = asdict(result) | {"until": result.time, "latest": False}
        fields["failure"] = failure_text(result.failure)
        group = groups.insert().values({name: fields[name] for name in fields if name in groups.c})
        fields["group_key"] = connection.scalar(group.returning(groups.c.key))
        connection.execute(rows.insert().values({name: fields[name] for name in fields if name in rows.c}))
    op.execute("DELETE FROM vectors WHERE suite_key IN (SELECT key FROM suites WHERE shrunk <> '')")
    op.execute("DELETE FROM suites WHERE shrunk <> ''")
