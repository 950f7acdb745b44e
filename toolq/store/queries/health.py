"""What probes ask of the database."""

from sqlalchemy import update

from toolq.database.sql import Sql
from toolq.store.engine.tables import jobs

# A standby, or a server that its host has made read-only, answers every read and refuses this.
WRITE_NOTHING = Sql(update(jobs).where(jobs.c.id == "").values(watched=True))
