import pytest

from foldry import formats
from foldry.checking import Checker
from foldry_schemas.options import Options


@pytest.fixture
def checker(tmp_path):
    """Makes a checker for a ModelProto."""

    def make(model, samples=(), **options):
        return Checker(formats.read(model).model, samples, Options(**options), tmp_path)

    return make


@pytest.fixture
def mismatch(checker):
    """What the checker holds against one ModelProto as a rewrite of another."""

    def check(original, candidate, samples=(), **options):
        return checker(original, samples, **options).mismatch(formats.read(candidate).model)

    return check
