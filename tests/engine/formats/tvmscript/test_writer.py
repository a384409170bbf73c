import ast

import numpy as np
import tvm

from foldry.formats.tvmscript import parse, write
from foldry.loops.evaluation import evaluate
from foldry.loops.indices import simplify_indices
from foldry.loops.ir import Block, Buffer, Const, For, Function, Module, Store, Var
from foldry.loops.operators import apply
from tests.engine.loops.generated import run_in_tvm
from tests.engine.loops.handwritten import function_of

AWKWARD = 'a"); print(1) #\n\\ \u2028 \U0001f600'


def test_names_and_strings_stay_harmless():
    out = Buffer("T", (Const(2), Const(3)), "int32")
    i, j = Var("for"), Var("for")
    block = Block(AWKWARD, (), (Store(out, (i, j), apply("sub", i, j)),), attributes={AWKWARD: 1})
    loops = For(i, Const(2), (For(j, Const(3), (block,)),))
    text = write(Module((Function(AWKWARD, (out, Var("1 x")), (loops,)),)))
    assert text.isascii()
    assert AWKWARD in [n.value for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Constant)]
    [result, _] = run_in_tvm(text, [np.zeros((2, 3), "int32"), 0])
    assert result.tolist() == [[0, -1, -2], [1, 0, -1]]


def test_constants_keep_their_bits():
    values = [-0.0, 1e-40, 0.1, np.inf, -np.inf, np.nan]
    out = Buffer("out", (Const(len(values)),))
    body = tuple(Store(out, (Const(n),), Const(v, "float32")) for n, v in enumerate(values))
    [result] = run_in_tvm(write(Module((Function("f", (out,), body),))), [np.ones(6, "float32")])
    assert result.tobytes() == np.array(values, "float32").tobytes()


def test_threads_and_attributes_of_the_root_come_back():
    function = function_of("""
    with T.sblock("root"):
        T.sblock_attr({"notes": [1, 2.5, "x", T.int64(3), {"on": True}]})
        for i in T.thread_binding(8, "threadIdx.x"):
            B[i, 0] = 1
    """)
    text = write(Module((function,)))
    [again] = parse(tvm.script.from_source(text).script()).functions
    assert again.root_attributes == function.root_attributes
    assert again.body[0].thread == "threadIdx.x"


def test_the_deepest_function_that_is_read_goes_through_every_step():
    loops = "".join(" " * n + f"for i{n} in range(1):\n" for n in range(64))
    function = function_of(loops + " " * 64 + "B[0, 0] = A[0, 0]" + " + 1" * 117)
    [again] = parse(write(Module((simplify_indices(function),)))).functions
    assert evaluate(again, np.zeros((2, 8, 8)))[1][0, 0] == 117
