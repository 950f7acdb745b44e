"""Accepting jobs. Every door builds a `JobDraft`, and `Admission.admit` checks it and stores its job.

Nothing here knows of HTTP, so a body that was stored earlier is admitted in the same way:
`admission.admit(validated(JobRequest, body, settings).draft(), tenant)`.
"""
