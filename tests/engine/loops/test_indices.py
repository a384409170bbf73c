import pytest

from foldry.formats.tvmscript import write
from foldry.loops.indices import simplify_indices
from foldry.loops.ir import Module
from tests.engine.loops.handwritten import SIGNATURE, function_of

PARAMETERS = SIGNATURE + ', F: T.Buffer(8, "float32"), n: T.int32'


def in_loops(body):
    return function_of("for i, j in T.grid(8, 4):\n    " + body.replace("\n", "\n    "), PARAMETERS)


def text(function):
    return write(Module((function,)))


def block(extent, rest):
    return f'with T.sblock("b"):\n    v = T.axis.spatial({extent}, i + j)\n    {rest}'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("B[(i * 4 + j) // 4, (i * 4 + j) % 4] = 0", "B[i, j] = 0"),
        ("B[i // 2 * 2 + i % 2, 0] = A[T.min(j, 7), 0]", "B[i, 0] = A[j, 0]"),
        ("if i + j < 11:\n    B[i, j] = 1\nelse:\n    B[i, j] = 2", "B[i, j] = 1"),
        ("if i < 4:\n    B[i % 4, j] = 1", "if i < 4:\n    B[i, j] = 1"),
        ("if i < 8 and F[i] > 0:\n    B[i, j] = 1", "if F[i] > 0:\n    B[i, j] = 1"),
        ("F[i] = T.if_then_else(j < 4, F[j], 0.0)", "F[i] = F[j]"),
        ("F[i] = F[i % 4] if i < 4 else F[i // 8]", "F[i] = F[i] if i < 4 else F[0]"),
        ("for k in range(n):\n    B[k // n, 0] = 1", "for k in range(n):\n    B[0, 0] = 1"),
        (block(11, "T.where(i + j < 11)\n    F[0] = 0"), block(11, "F[0] = 0")),
        (
            block(8, "T.where(i + j < 8)\n    F[v % 8] = 0"),
            block(8, "T.where(i + j < 8)\n    F[v] = 0"),
        ),
    ],
)
def test_simplifies(before, after):
    assert text(simplify_indices(in_loops(before))) == text(in_loops(after))


@pytest.mark.parametrize(
    "body",
    [
        # Floats round.
        "F[i] = F[i] + F[j] - F[j]",
        # The products wrap.
        "B[i, j] = A[i, j] * 65536 // 65536",
        "B[i, j] = i * 1000000000 // 1000000000",
        "B[i, j] = T.Cast('int8', i) * T.int8(64) // T.int8(64)",
        # Select also evaluates the arm that it does not use.
        "F[i] = T.Select(i > 0, F[T.max(i - 1, 0)], 0.0)",
        "B[i, j] = T.Select(i > 0, j // T.max(i, 1), 5)",
        # The element changes after the test.
        "if A[0, 0] < 4:\n    A[0, 0] = 7\n    B[0, T.min(A[0, 0], 4)] = 1",
        # The binding leaves the domain that it states.
        block(8, "F[v % 8] = 0"),
        # A parameter may be negative.
        "B[T.max(n, 0), 0] = 1",
    ],
)
def test_leaves_alone(body):
    assert text(simplify_indices(in_loops(body))) == text(in_loops(body))
