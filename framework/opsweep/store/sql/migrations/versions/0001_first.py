"""Suites, vectors, runs and results."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    def key() -> sa.Column:
        return sa.Column("key", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)

    def columns(kind: Any, names: str, nullable: bool = False) -> list[sa.Column]:
        return [sa.Column(name, kind, nullable=nullable) for name in names.split()]

    bytewise = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "suites",
        key(),
        *columns(sa.Text, "module name tag digest thinning shrunk"),
        *columns(sa.BigInteger, "size invalid"),
        *columns(sa.Double, "created"),
        *columns(sa.Boolean, "archived complete"),
    )
    op.create_index("suites_identity", "suites", ["module", "name", "tag", "digest"], unique=True)
    op.create_table(
        "vectors",
        *columns(sa.BigInteger, "suite_key position"),
        *columns(bytewise, "id"),
        *columns(sa.Text, "params"),
        sa.Column("invalid", sa.Text),
        sa.PrimaryKeyConstraint("suite_key", "position"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        *columns(sa.Double, "started"),
        sa.Column("finished", sa.Double),
        *columns(sa.Text, "tag backend device host user commit branch versions request"),
        *columns(sa.Boolean, "dirty"),
        *columns(sa.BigInteger, "seed"),
    )
    op.create_table(
        "result_groups",
        key(),
        *columns(bytewise, "run_id"),
        *columns(sa.Text, "module suite tag backend arch status"),
        sa.Column("kind", sa.Text),
        *columns(sa.Boolean, "limited"),
        *columns(sa.Double, "until"),
    )
    op.create_index("result_groups_by_run", "result_groups", ["run_id"])
    op.create_index("result_groups_by_suite", "result_groups", ["module", "suite"])
    op.create_table(
        "result_rows",
        key(),
        *columns(sa.BigInteger, "group_key"),
        *columns(sa.Boolean, "latest"),
        *columns(bytewise, "run_id vector_id"),
        *columns(sa.Integer, "repeat"),
        sa.Column("data_seed", sa.BigInteger),
        *columns(sa.Double, "time duration_ms"),
        *columns(sa.Double, "pcc atol rtol ulp floor_pcc e2e_ms", nullable=True),
        *columns(sa.Text, "params message extra trace"),
    )
    op.create_index("result_rows_identity", "result_rows", ["run_id", "vector_id", "repeat"], unique=True)
    op.create_index("result_rows_by_group", "result_rows", ["group_key", "latest", "key", "data_seed"])
    op.execute(
        """CREATE VIEW results AS
        SELECT r.run_id, r.vector_id, r.repeat, g.module, g.suite, g.tag, r.params, g.backend, g.arch,
        g.status, g.kind, r.data_seed, r.time, r.duration_ms, r.message, r.trace, r.pcc, r.atol, r.rtol,
        r.ulp, r.floor_pcc, g.limited, r.e2e_ms, r.extra, r.latest
        FROM result_rows AS r JOIN result_groups AS g ON g.key = r.group_key"""
    )
