"""The parts of migration 0003, one for each area of the store.

A part has two functions. `expand` adds tables and columns and fills them from those of schema 0002, which are
all still there. It commits as it goes, so it must be safe to run again. `contract` drops what is no longer
needed. All the parts contract in one transaction, which also stores the new version.
"""

PARTS: tuple[str, ...] = (
    "leftovers",
    "messages",
    "usage",
    "steps",
    "audit",
    "approvals",
    "users",
    "openai",
    "files",
    "calls",
    "settings",
    "kinds",
    "controls",
    "schedules",
)
