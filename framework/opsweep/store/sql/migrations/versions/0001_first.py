"""Suites, vectors, runs and results."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    def key() -> sa.Column:
        return sa.Column("key", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)

    def columns(kind: type, names: str, nullable: bool = False) -> list[sa.Column]:
        return [sa.Column(name, kind, nullable=nullable) for name in names.split()]

    op.create_table(
        "suites",
        key(),
        *columns(sa.Text, "module name tag digest thinning"),
        *columns(sa.BigInteger, "size invalid"),
        *columns(sa.Double, "created"),
        *columns(sa.Boolean, "archived complete"),
    )
    op.create_index("suites_identity", "suites", ["module", "name", "tag", "digest"], unique=True)
    op.create_table(
        "vectors",
        *columns(sa.BigInteger, "suite_key position"),
        *columns(sa.Text, "id params"),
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
        "results",
        key(),
        *columns(sa.Text, "run_id vector_id module suite tag backend arch status"),
        sa.Column("kind", sa.Text),
        *columns(sa.Integer, "repeat"),
        sa.Column("data_seed", sa.BigInteger),
        *columns(sa.Double, "time duration_ms"),
        *columns(sa.Double, "pcc atol rtol ulp floor_pcc e2e_ms", nullable=True),
        *columns(sa.Boolean, "limited"),
        sa.Column("latest", sa.Boolean, nullable=False, server_default=sa.text("true")),
        *columns(sa.Text, "params message extra trace"),
    )
    group = ["module", "suite", "tag", "backend", "status", "kind", "limited"]
    op.create_index("results_identity", "results", ["run_id", "vector_id", "repeat"], unique=True)
    op.create_index("results_by_vector", "results", ["vector_id", "latest"])
    op.create_index("results_by_run", "results", ["run_id", *group])
    op.create_index("results_by_group", "results", ["latest", *group])
