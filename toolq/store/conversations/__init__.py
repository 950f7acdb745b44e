"""A conversation's history, inputs, files, writers and feed of events."""
