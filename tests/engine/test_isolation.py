import os
import time
from functools import partial

import pytest

from foldry.extras import require_extra
from foldry.isolation import IsolatedError, isolated
from foldry_schemas.errors import FoldryError


def test_a_call_runs_elsewhere_with_its_own_environment():
    assert isolated(os.getpid, 60) != os.getpid()
    assert isolated(partial(os.getenv, "COLOR"), 60, {"COLOR": "red"}) == "red"


@pytest.mark.parametrize(
    ("call", "seconds", "complaint"),
    [
        (os.abort, 60, "status -6"),
        (partial(int, "x"), 60, "ValueError"),
        (partial(time.sleep, 60), 1, "more than 1 s"),
    ],
)
def test_a_failure_is_named(call, seconds, complaint):
    with pytest.raises(IsolatedError, match=complaint):
        isolated(call, seconds)


def test_a_missing_extra_names_the_install_command():
    with pytest.raises(FoldryError, match=r"pip install 'foldry\[mlir\]'"):
        require_extra("mlir", "no_such_module", "MLIR")
