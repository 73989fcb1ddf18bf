from tests.cli.conftest import fitted, loans, refused, run  # noqa: F401
