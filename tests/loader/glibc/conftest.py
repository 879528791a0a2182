import pytest

from tests.loader.differential.bench import driver


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """A driver that needs only the C library."""
    return driver(tmp_path_factory.mktemp("plain"))
