"""Every operation of the API, written once and grouped by its subject. `AsyncClient` has them all."""
