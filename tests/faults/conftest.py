import tempfile
from pathlib import Path

import pytest

from tests.faults.models import Heavy
from tests.faults.site import Site


@pytest.fixture
def site():
    # Pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        yield site
    for part in site.parts:
        print(part.popen.args, part.log, sep="\n")


@pytest.fixture(scope="session")
def heavy(tmp_path_factory):
    return Heavy(tmp_path_factory.mktemp("heavy"))
