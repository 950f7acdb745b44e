from tests.harness.modules import write  # noqa: F401
