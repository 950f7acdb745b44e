"""A tool call's transitions, from its step to its answer."""
