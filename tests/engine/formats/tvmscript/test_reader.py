import numpy as np
import pytest

from foldry.formats.tvmscript import parse, write
from foldry.formats.tvmscript.reader import read_alone
from foldry.formats.tvmscript.syntax import Script
from foldry.loops.evaluation import evaluate
from foldry_schemas.errors import FoldryError
from tests.engine.loops.generated import arguments_for, assert_close, run_in_tvm
from tests.engine.loops.handwritten import script

BLOCK = 'with T.sblock("b"):\n    '
OLDER = '''\
"""Sums of rows."""
import tvm
from tvm.script import tir as Tir

ROWS, COLUMNS = 4, 2 * 3
DTYPE: str = "float32"
FIRST = START = 0


@tvm.script.ir_module
class Sums:
    @Tir.prim_func
    def main(a: Tir.handle, B: Tir.Buffer[(ROWS,), DTYPE]) -> None:
        """Größe doesn't matter."""
        Tir.func_attr({"global_symbol": "main", "tir.noalias": Tir.bool(True)})
        A = Tir.match_buffer(a, [ROWS, COLUMNS], dtype=DTYPE, elem_offset=0)
        total = Tir.alloc_buffer([ROWS], dtype=DTYPE)
        for i in Tir.serial(START, ROWS):  # a comment
            for k in range(COLUMNS):
                with Tir.block("sum"):
                    vi = Tir.axis.S(ROWS, i)
                    vk = Tir.axis.R((0, COLUMNS), k)
                    with Tir.init():
                        total[vi] = 0
                    total[vi] += Tir.exp(A[vi, vk], dtype="float32")
        for i in Tir.grid(ROWS):
            with Tir.block():
                (vi,) = Tir.axis.remap("S", [i])
                B[vi] = -total[vi] / COLUMNS
'''


@pytest.mark.parametrize(
    "text", [OLDER, "\ufeff" + OLDER.replace("\n", "\r\n").replace("    ", "\t").rstrip()]
)
def test_the_older_spelling_is_written_in_todays(text):
    module = parse(text)
    a, b = arguments_for(module.functions[0])
    assert '"tirx.noalias": True' in write(module)
    assert_close(run_in_tvm(write(module), [a, b]), [a, -np.exp(a).mean(1)])


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(8):\n    s = 0\n"
        "    for j in range(i):\n        s += A[i, j]\n    B[i, 0] = s",
        "for i in range(7):\n    for j in T.unroll(i, i + 2):\n        B[i, j] = A[j, i] << 1",
        "for i in T.parallel(1, 8):\n    k: T.int32 = i - 1\n"
        "    B[i, k] = A[k, i] if 2 < i <= 5 else -i",
        "for i, j in T.grid(8, 8):\n    if i < j:\n        B[i, j] = T.ceildiv(i, j)\n"
        "    elif not (i == j or A[i, j] > 0):\n        B[i, j] = i - (j - 1) * (2 - i)",
    ],
)
def test_what_people_type_means_what_it_does_in_tvm(body):
    module = parse(script(body))
    arguments = arguments_for(module.functions[0])
    expected = run_in_tvm(script(body), arguments)
    assert_close(evaluate(module.functions[0], arguments), expected)
    assert_close(run_in_tvm(write(module), arguments), expected)


@pytest.mark.parametrize(
    "head",
    [
        '@T.prim_func\ndef f(A: T.Buffer(("n", "n * 2"), "int32")):',
        'n = TypeVar("n")\n@T.prim_func\ndef f(A: T.Buffer((n, n * 2), "int32")):',
        '@T.prim_func\ndef f[n](A: T.Buffer((n, n * 2), "int32")):',
        '@T.prim_func\ndef f(a: T.handle):\n    n = T.var("int32")\n'
        '    A = T.match_buffer(a, (n, n * 2), "int32")',
    ],
)
def test_every_spelling_of_a_symbolic_size(head):
    module = parse(head + "\n    for i in range(n):\n        A[i, i + n] = 1")
    [result] = run_in_tvm(write(module), [np.zeros((3, 6), "int32")])
    np.testing.assert_array_equal(result, np.eye(3, 6, 3))


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("B[0, 0] = C[0]", "Line 3, column 15: `C` is not defined"),
        ("é = 1; B[0, 0] = é +* 2", "Line 3, column 25: this is not valid Python"),
        ("é = 1; B[é] = 1", "Line 3, column 12: `B` takes 2 indices, not 1"),
        ("B[0, 0:4] = 1", "Line 3, column 10: a slice is not supported"),
        ("B[0, 0.5] = 1", "expected an integer, not float32"),
        ("B[0, 0] = A[0, 0] / 2", "Use // or T.truncdiv"),
        ("B[0, 0] = T.int8(300)", "does not fit int8"),
        ("B[0, 0] = 1 // 0", "cannot be computed"),
        ("B[0, 0] = 9 ** 9 ** 9", "this expression is not supported"),
        ("B[0, 0] = T.call_extern('int32', 'f')", "calling T.call_extern is not supported"),
        ("while True:\n    pass", "`While` is not supported"),
        ("for i in range(0, 8, 2):\n    pass", "a loop with a step"),
        ("for i, j in T.grid(8):\n    pass", "expected 1 plain name here"),
        ("for i in range(8):\n    pass\nB[i, 0] = 1", "Line 5, column 7: `i` is not defined"),
        ("v = T.axis.spatial(8, 0)", "belongs directly in a block"),
        ("C = T.alloc_buffer(4, 'float32x4')", "the type 'float32x4' is not one of"),
        ("C = T.alloc_buffer(4, strides=[2])", "a buffer with `strides`"),
        ("n = T.int32()\nB[n, 0] = 1", "no parameter's shape gives `n` a value"),
        ("n = T.int32()\nC = T.alloc_buffer(n)", "no parameter's shape gives `n` a value"),
        ("C = T.alloc_buffer(('n',))", "no parameter's shape gives `n` a value"),
        (BLOCK + "s = 0; s += 1; v = T.axis.spatial(8, s)", "can only use variables around it"),
        (BLOCK + "C = T.alloc_buffer(1); T.where(C[0] > 0)", "can only use variables around it"),
        (BLOCK + "s = 0\n    with T.init():\n        s = 2", "T.init runs first"),
        (BLOCK + "n = A[0, 0]; C = T.alloc_buffer(n)\n    with T.init(): C[0] = 1", "runs first"),
        ("T.func_attr({'pragma_import_llvm': 'a.ll'})", "importing foreign code"),
    ],
)
def test_refusals_say_where_and_why(body, complaint):
    with pytest.raises(FoldryError) as caught:
        parse(script(body))
    assert complaint in caught.value.message
    assert caught.value.code == "invalid-model"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("# nothing", "has no @T.prim_func"),
        ("@T.prim_func\ndef f(a: T.handle): pass", "`a` needs a T.match_buffer"),
        (script("pass") * 2, "Line 5, column 1: `main` is defined twice"),
        ("@I.ir_module\nclass M:\n  @R.function\n  def g(x): ...", "Line 4, .*`g` is a Relax"),
    ],
)
def test_files_that_are_refused(text, complaint):
    with pytest.raises(FoldryError, match=complaint):
        parse(text)


def test_nothing_is_executed(tmp_path):
    call = f"open({str(tmp_path / 'made')!r}, 'w')"
    for text in (call, f"N = {call}", script(call), script("pass", f"A: T.Buffer({call!r})")):
        with pytest.raises(FoldryError):
            parse(text)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "body",
    [
        "B[0, 0] = A[0, 0]" + " + 1" * 200,
        "B[0, 0] = A[0, 0]" + " + 1" * 100_000,
        "B[0, 0] = A[0, 0] > 0" + " and A[0, 0] > 0" * 200,
        "B[0, 0] = " + "T.abs(" * 30 + "A[0, 0]" + ")" * 30,
        "".join(" " * n + f"for i{n} in range(1):\n" for n in range(70)) + " " * 70 + "pass",
        "#" * 2_000_001,
    ],
    ids=["deep", "deeper than Python goes", "chained", "multiplying", "nested", "long"],
)
def test_limits(body):
    with pytest.raises(FoldryError) as caught:
        parse(script(body))
    assert caught.value.code == "limit-exceeded"


def test_constants_that_are_skipped_do_not_count_as_depth():
    whole = Script("unknown = R.shape([1])\n" * 130 + script("B[0, 0] = 1"))
    assert read_alone(whole, whole.tree.body[-1]).body
