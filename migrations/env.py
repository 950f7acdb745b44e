"""Alembic runs this with the connection that `toolq migrate` has opened and locked."""

from alembic import context

from toolq.store.engine.tables import metadata
from toolq.store.engine.version import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
