"""The truth about every job, and all of the SQL that reads or changes it.

A transition is a function that takes a `Transaction`, and `Store.run` runs it.

Locks are taken in one order, and several of one kind in the order of their keys: conversations (only by
what may start or end a job), jobs (each guards its calls, messages and events too), effects, tools'
limits, and entries of the cache. Work that needs an earlier lock runs after the commit.
"""
