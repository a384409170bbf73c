from typing import get_args

import pytest

from foldry_schemas.problem import Problem, ProblemCode


@pytest.mark.parametrize("code", get_args(ProblemCode))
def test_every_code_has_an_error_status(code):
    assert 400 <= Problem.of(code, "Why.").status < 600
