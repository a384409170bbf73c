import numpy as np
import pytest

import foldry
from foldry import FoldryError, runtime
from foldry.loops.evaluation import evaluate
from tests.engine.loops.rules.scripts import arguments, nest, parsed, script

ZERO = "T.float32(0)"
WIDE = 'T.Cast("int32", {})'.format
CASES = {
    "dynamic matmul with a bias and clipping": (
        "Gemm",
        "A[n,8] B[6,8] b[6] out[n,6]",
        "t[n,6]",
        nest("i=n j=6 k=8", "t[i, j] = t[i, j] + A[i, k] * B[j, k]", ZERO),
        nest("i=n j=6", f"out[i, j] = T.min(T.max(t[i, j] + b[j], {ZERO}), T.float32(6))"),
    ),
    "int8 contraction over two axes": (
        "MatMul",
        "A[2,3,4,5]int8 B[5,2,4]int8 out[3,2]int32",
        "",
        nest(
            "i=3 b=2 k=4 l=5",
            f"out[i, b] = out[i, b] + {WIDE('A[b, i, k, l]')} * {WIDE('B[l, b, k]')}",
            0,
        ),
    ),
    "padded, strided and dilated convolution with channels last": (
        "Conv",
        "X[2,7,8,3] W[3,2,3,4] out[2,4,7,4]",
        "p[2,9,10,3]",
        nest(
            "b=2 y=9 x=10 c=3",
            f"p[b, y, x, c] = T.if_then_else(1 <= y and y < 8 and 1 <= x and x < 9, "
            f"X[b, y - 1, x - 1, c], {ZERO})",
        ),
        nest(
            "b=2 y=4 x=7 o=4 r=3 s=2 c=3",
            "out[b, y, x, o] = out[b, y, x, o] + p[b, y * 2 + r, x + s * 2, c] * W[r, s, c, o]",
            ZERO,
        ),
    ),
    "depthwise convolution": (
        "Conv",
        "X[1,3,8] W[3,3] out[1,3,6]",
        "",
        nest("c=3 x=6 r=3", "out[0, c, x] = out[0, c, x] + W[c, r] * X[0, c, x + r]", ZERO),
    ),
    "max pooling": (
        "ReduceMax",
        "X[3,8] out[3,4]",
        "",
        nest("c=3 x=4 r=2", "out[c, x] = T.max(out[c, x], X[c, x * 2 + r])", "T.float32(-9)"),
    ),
    "transpose and broadcast": (
        "Expand",
        "X[3,4] out[4,2,3]",
        "",
        nest("i=4 b=2 j=3", "out[i, b, j] = T.exp(X[j, i])"),
    ),
    "reshape and diagonal": (
        "Gather",
        "X[3,4] Y[12,12] out[12]",
        "",
        nest("i=12", "out[i] = X[i // 4, i % 4] + Y[i, i]"),
    ),
    "integer division in place": (
        "Mod",
        "X[40]int32",
        "",
        nest("i=40", "X[i] = X[i] // 7 + X[i] % -5 + T.truncmod(X[i], 3) + (X[i] >> 2)"),
    ),
}


def exported(tmp_path, text):
    (tmp_path / "kernel.py").write_text(text)
    return foldry.optimize(tmp_path / "kernel.py", to="onnx", no_benchmark=True)


def output_of(result, function, arrays):
    model = result.to_proto()
    session = runtime.open_session(model.SerializeToString(), optimized=False)
    by_name = dict(zip((p.name for p in function.parameters), arrays, strict=True))
    [output] = session.run(None, {value.name: by_name[value.name] for value in model.graph.input})
    return output


@pytest.mark.parametrize("case", CASES)
def test_the_model_computes_what_the_function_does(tmp_path, case):
    operator, *parts = CASES[case]
    function = parsed(script(*parts))
    arrays = arguments(function)

    result = exported(tmp_path, script(*parts))

    got = output_of(result, function, arrays)
    np.testing.assert_allclose(got, evaluate(function, arrays)[-1], rtol=1e-4, atol=1e-4)
    assert operator in result.report.after.operators
    assert (result.report.before.format, result.report.after.format) == ("tvmscript", "onnx")


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        (nest("i=7", "out[i + 1] = X[i, 0]"), "'out': it does not write all"),
        (nest("i=8", "out[i] = out[T.max(i - 1, 0)] + X[i, 0]"), "'out': it reads other elements"),
        (
            nest("i=8 k=4", "out[i] = out[i] * X[i, k] + X[i, 0]", ZERO),
            "'out': it writes an element",
        ),
        # The axis has 8 values, of which the loop visits 4.
        (
            nest("i=4", "out[i] = X[i, 0]").replace('remap("S", [i_])', "spatial(8, i_)"),
            "'main'. Computed block by block",
        ),
    ],
)
def test_what_onnx_cannot_express_is_refused_by_name(tmp_path, block, complaint):
    with pytest.raises(FoldryError, match=complaint) as caught:
        exported(tmp_path, script("X[8,4] out[8]", "", block))
    assert caught.value.code == "cannot-comply"


@pytest.mark.parametrize(
    ("dtype", "value", "rare"),
    [
        ("int32", "T.if_then_else(X[i] != 77, 500 // (X[i] - 77), 0)", 77),
        ("int32", "T.if_then_else(X[i] != 77, T.truncmod(500, X[i] - 77), 0)", 77),
        ("float32", "T.Select(X[i] != 2.0, 1.0, 3.0)", np.nan),
    ],
)
def test_values_that_no_generated_sample_has(tmp_path, dtype, value, rare):
    text = script(f"X[3]{dtype} out[3]{dtype}", "", nest("i=3", f"out[i] = {value}"))
    arrays = [np.array([2, rare, 90], dtype), np.zeros(3, dtype)]
    got = output_of(exported(tmp_path, text), parsed(text), arrays)
    np.testing.assert_array_equal(got, evaluate(parsed(text), arrays)[-1])


def split_under(condition):
    block = f"""for a, b in T.grid((n + 3) // 4, 4):
    with T.sblock("X"):
        i = T.axis.spatial(n, a * 4 + b)
        T.where(a * 4 + b < n and {condition})
        X[i] = X[i] + X[i]
"""
    return script("X[n] stop[1]int32", "", block)


def test_a_condition_that_trims_an_uneven_split_is_dropped(tmp_path):
    assert exported(tmp_path, split_under("b < 4")).report.after.nodes == 1


@pytest.mark.parametrize("condition", ["a < 100", "n < 100", "stop[0] != 77"])
def test_a_condition_that_holds_only_on_the_samples_is_refused(tmp_path, condition):
    with pytest.raises(FoldryError, match="'X': it runs for only a part"):
        exported(tmp_path, split_under(condition))


@pytest.mark.parametrize(("turns", "guard"), [("T.min(n, 5000)", "T.bool(True)"), ("100", "a < n")])
def test_a_loop_that_stops_short_of_a_large_size_is_refused(tmp_path, turns, guard):
    block = f"""for a in range({turns}):
    with T.sblock("X"):
        i = T.axis.spatial(n, a)
        T.where({guard})
        X[i] = X[i] + X[i]
"""
    with pytest.raises(FoldryError, match="'X': it runs for only a part"):
        exported(tmp_path, script("X[n]", "", block))


def chain(count, step):
    lets = "".join(f"    x{n + 1} = {step.format(f'x{n}')}\n" for n in range(count))
    return script("X[4]int32", "", f"for i in range(4):\n    x0 = X[i]\n{lets}    X[i] = x{count}")


def test_variables_are_written_out(tmp_path):
    assert exported(tmp_path, chain(3, "{0} * {0}")).report.after.operators == {"Mul": 3}


@pytest.mark.parametrize(("count", "step"), [(40, "{0} * {0}"), (1200, "{0} + 1")])
def test_variables_that_grow_too_large_when_written_out_are_refused(tmp_path, count, step):
    with pytest.raises(FoldryError, match="too large an expression"):
        exported(tmp_path, chain(count, step))
