"""Fixtures for the tests of the service. They import it only when a test asks for one."""

import pytest


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `foldry serve` for all the tests that leave it as they found it."""
    from tests.service import serve

    with serve(tmp_path_factory.mktemp("server"), FOLDRY_ALLOWED_HOSTS="a.test, b.test") as running:
        yield running


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    from tests.models import Files

    return Files(tmp_path_factory.mktemp("files"))
