"""The live processes, and what they serve."""
