"""A conversation, a job and a call, as a transition holds them.

A row always has the small columns that its class names. The large ones are read by name, with
`Transaction.large`.
"""

from toolq.store.engine.rows.call import Call
from toolq.store.engine.rows.conversation import Conversation
from toolq.store.engine.rows.job import Job
from toolq.store.engine.rows.row import Row, new_id

__all__ = ["Call", "Conversation", "Job", "Row", "new_id"]
