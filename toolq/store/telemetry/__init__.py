"""Metrics and spans, which commit with the transition that they describe."""
