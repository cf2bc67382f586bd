from alembic import context

from opsweep.store.sql.schema import VERSION_TABLE, metadata

context.configure(
    context.config.attributes["connection"], target_metadata=metadata, version_table=VERSION_TABLE
)
with context.begin_transaction():
    context.run_migrations()
