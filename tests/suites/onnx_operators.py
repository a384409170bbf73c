"""ONNX's own operator tests: `scripts/test tests/suites/onnx_operators.py`.

Wherever ONNX Runtime gets the original right, it must get the result right. On the other cases a
job may be refused, but must not crash.
"""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import foldry
from foldry import FoldryError, runtime

with warnings.catch_warnings(action="ignore"):
    CASES = {case.name: case for case in collect_testcases()}
OPERATORS = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
UNCHECKED = {"no_verify": True, "no_benchmark": True}

pytestmark = pytest.mark.parametrize("name", CASES)


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def feeds_of(case):
    return {
        v.name: plain(x) for v, x in zip(case.model.graph.input, case.data_sets[0][0], strict=False)
    }


def assert_right(case, model, feeds):
    session = runtime.open_session(model.SerializeToString(), optimized=False)
    expected = [plain(value) for value in case.data_sets[0][1]]
    Runner.assert_similar_outputs(expected, runtime.bind(session, feeds)(), case.rtol, case.atol)


def is_right(case, model, feeds):
    try:
        assert_right(case, model, feeds)
    except Exception:  # The runtime's errors share no narrower base.
        return False
    return True


def require_as_right(case, model, feeds, may_refuse=False, **options):
    was_right = is_right(case, model, feeds)
    try:
        result = foldry.optimize(model, **options)
    except FoldryError:
        if was_right and not may_refuse:
            raise
        pytest.skip("refused")
    after = result.to_proto()
    assert not result.report.rolled_back
    if not was_right:
        pytest.skip("ONNX Runtime does not get the original right")
    assert_right(case, after, feeds)


def test_as_it_is(name):
    case = CASES[name]
    require_as_right(case, case.model, feeds_of(case), **UNCHECKED)


def test_with_constant_inputs(name):
    case, model = CASES[name], onnx.ModelProto()
    model.CopyFrom(case.model)
    feeds = feeds_of(case)
    for value in [v for v in model.graph.input if v.type.HasField("tensor_type")]:
        array = np.asarray(feeds.pop(value.name))
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
        model.graph.input.remove(value)
    model.ir_version = max(model.ir_version, 4)  # Before that, initializers had to be inputs.
    require_as_right(case, model, feeds, **UNCHECKED)


def test_decomposed(name):
    case = CASES[name]
    require_as_right(case, case.model, feeds_of(case), decompose=True, **UNCHECKED)


def test_without_its_last_operator(name):
    case = CASES[name]
    allowed = sorted(OPERATORS - {case.model.graph.node[-1].op_type})
    require_as_right(case, case.model, feeds_of(case), True, allow_ops=allowed, **UNCHECKED)


def test_checked_on_generated_inputs(name):
    case = CASES[name]
    require_as_right(case, case.model, feeds_of(case), True, no_benchmark=True)
