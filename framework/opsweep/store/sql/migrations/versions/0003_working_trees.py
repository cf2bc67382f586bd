"""A run says what its checkout held, and which of that was not committed."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name, default in {"tree": "", "edits": "{}", "sources": "{}", "libraries": "{}"}.items():
        op.add_column("runs", sa.Column(name, sa.Text, nullable=False, server_default=default))
