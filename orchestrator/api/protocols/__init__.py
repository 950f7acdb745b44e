"""Other people's protocols in front of jobs.

`output` reads a job's output as the `items` after a cursor, and `following` keeps that up to date. A protocol
adds only its request and a renderer of those items.
"""
