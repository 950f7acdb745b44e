"""The two ways to run a call, as the worker's main process sees them: isolated, and shared."""
