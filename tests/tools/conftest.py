from tests.harness.modules import load, write  # noqa: F401
