import random
from types import SimpleNamespace

import numpy as np
import pytest

from foldry.formats.tvmscript import parse
from foldry.loops.evaluation import evaluate
from foldry.loops.indices import simplify_indices
from foldry_schemas.errors import FoldryError
from tests.engine.loops.generated import arguments_for, dense_relu, run_in_tvm
from tests.engine.loops.handwritten import function_of, random_body, script

A = np.arange(64, dtype="int32").reshape(8, 8)
B = np.zeros_like(A)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_loops_agree_with_python_before_and_after_simplifying(first):
    for seed in range(first, first + 50):
        body = random_body(random.Random(seed))
        scope = {"A": A.copy(), "B": -A, "S": [0] * 8, "T": SimpleNamespace(min=min, max=max)}
        exec(body, scope)
        function = function_of('S = T.alloc_buffer(8, "int32")\n' + body)
        for version in (function, simplify_indices(function)):
            results = evaluate(version, [A, -A])
            np.testing.assert_array_equal(results, [scope["A"], scope["B"]], body)


def test_independent_loops_run_at_once():
    [function] = parse(dense_relu(128, 128, 128).script()).functions
    a, b, out = arguments_for(function)
    result = evaluate(function, [a, b, out], max_work=3 * 128**3)[2]
    np.testing.assert_allclose(result, np.maximum(a @ b, 0), atol=1e-4)


def test_a_shared_accumulator_is_copied_for_each_iteration():
    body = """
    total = T.alloc_buffer(1, "int32")
    for i, j, k in T.grid(8, 8, 8):
        if k == 0:
            total[0] = 0
        total[0] += A[i, k] * A[k, j]
        if k == 7:
            B[i, j] = total[0]
    """
    np.testing.assert_array_equal(evaluate(function_of(body), [A, B], 100_000)[1], A @ A)


def test_an_accumulator_that_outlives_an_iteration_is_not_copied():
    body = """
    total = T.alloc_buffer(1, "int32")
    for i, j in T.grid(8, 8):
        if i + j == 0:
            total[0] = 0
        total[0] += A[i, j]
        B[i, j] = total[0]
    """
    np.testing.assert_array_equal(evaluate(function_of(body), [A, B])[1].ravel(), A.cumsum())


def test_stores_at_indices_from_memory_happen_in_order():
    body = "for i, j in T.grid(8, 8):\n    B[0, A[i, j] % 3] += 1"
    assert evaluate(function_of(body), [A, B])[1][0, :3].tolist() == [22, 21, 21]


def test_the_unused_arm_is_not_evaluated():
    body = "for i in range(8):\n    B[i, 0] = T.if_then_else(i > 0, A[i - 1, 1] // i, -1)"
    assert evaluate(function_of(body), [A, B])[1][:3, 0].tolist() == [-1, 1, 4]


@pytest.mark.parametrize(
    ("store", "complaint"),
    [
        ("B[i, 0] = A[i - 1, 0]", "reads outside axis 0 of 'A'"),
        ("B[0, i + 1] = 0", "writes outside axis 1 of 'B'"),
        ("B[i, 0] = T.Select(i > 0, A[i - 1, 0], 0)", "reads outside"),
        ("B[i, 0] = 1 // i", "divides an integer by zero"),
    ],
)
def test_faults_are_errors(store, complaint):
    with pytest.raises(FoldryError, match=complaint):
        evaluate(function_of(f"for i in range(8):\n    {store}"), [A, B])


@pytest.mark.parametrize(
    "body",
    ["for i in range(2000000000):\n    B[0, 0] += 1", "C = T.alloc_buffer((1000000, 1000000))"],
)
def test_too_much_work_is_refused(body):
    with pytest.raises(FoldryError) as caught:
        evaluate(function_of(body), [A, B])
    assert caught.value.code == "limit-exceeded"


def test_arguments_must_fit():
    with pytest.raises(FoldryError, match=r"'B' needs the shape \(8, 8\), not \(4, 8\)"):
        evaluate(function_of("pass"), [A, B[:4]])


@pytest.mark.parametrize(
    ("dtype", "values", "expressions"),
    [
        (
            "float32",
            [np.nan, np.inf, -np.inf, 0, 0.5, 2.5, -1.5, 1e8],
            ["T.max(x, y)", "T.min(x, y)", "x != y", "T.round(x)", "x / y", "T.isinf(x)"],
        ),
        ("float16", [0.1, 1, 3, 2048, 60000, -7, 1e-7, 9], ["x + y", "x * 0.1", "x / y"]),
        (
            "int8",
            [-127, -7, -1, 1, 2, 5, 100, 127],
            ["x * y", "x + 100", "x // y", "x % y", "T.truncdiv(x, y)", "T.truncmod(x, y)"],
        ),
        ("uint8", [1, 2, 3, 7, 100, 128, 200, 255], ["x - y", "x - 9", "~x >> 1", "T.abs(x)"]),
    ],
)
def test_arithmetic_is_that_of_tvm(dtype, values, expressions):
    stores = "".join(f"\n    B[{n}, i, j] = {expr}" for n, expr in enumerate(expressions))
    body = "for i, j in T.grid(8, 8):\n    x = A[i]\n    y = A[j]" + stores
    signature = f'A: T.Buffer(8, "{dtype}"), B: T.Buffer((6, 8, 8), "float32")'
    arguments = [np.array(values, dtype), np.zeros((6, 8, 8), "float32")]
    expected = run_in_tvm(script(body, signature), arguments)[1]
    np.testing.assert_array_equal(evaluate(function_of(body, signature), arguments)[1], expected)
