import pytest

from foldry.loops.evaluation import evaluate
from foldry.loops.rules import apply_rules
from foldry.sites import Site
from tests.engine.loops.rules.scripts import (
    arguments,
    assert_same,
    fused,
    nest,
    parsed,
    run_in_tvm,
    script,
    temporaries,
    written,
)

OPERANDS = "A[6,49] B[49,8] bias[8] C[6,8] out[6,8]"
STEP = "t[i, j] = t[i, j] + A[i, k] * B[k, j]"
ZERO = "T.float32(0)"
CLIPS = [("T.min", "T.float32(3)"), ("T.max", ZERO)]
PRODUCT = nest("i=6 j=8 k=49", STEP, ZERO)
RELU = nest("i=6 j=8", f"out[i, j] = T.max(t[i, j] + bias[j], {ZERO})")


def each(store):
    return nest("i=6 j=8", store)


def product_then(*statements, more="", locals_=""):
    return script(f"{OPERANDS} {more}", f"t[6,8] {locals_}", PRODUCT, *statements)


def with_relu(*statements):
    return script(OPERANDS, "t[6,8]", *statements, RELU)


TILED = f"""\
for i0 in T.parallel(3):
    for j0, k0, i1, k1 in T.grid(3, 25, 2, 2):
        for j1 in T.vectorized(3):
            with T.sblock("t"):
                i = T.axis.spatial(6, i0 * 2 + i1)
                j = T.axis.spatial(8, j0 * 3 + j1)
                k = T.axis.reduce(49, k0 * 2 + k1)
                T.where(j0 * 3 + j1 < 8 and k0 * 2 + k1 < 49)
                with T.init():
                    t[i, j] = {ZERO}
                {STEP}
"""
MERGED_LOOPS = f"""\
for f, r in T.grid(48, 49):
    with T.sblock("t"):
        i = T.axis.spatial(6, f // 8)
        j = T.axis.spatial(8, f % 8)
        k = T.axis.reduce(49, r)
        with T.init():
            t[i, j] = {ZERO}
        {STEP}
"""
WITHOUT_BLOCKS = f"""\
for i, j in T.grid(6, 8):
    t[i, j] = {ZERO}
    for k in range(49):
        {STEP}
"""
ROW_BY_ROW = f"""\
for i in range(1, 6):
    for j in range(8):
        t[i, j] = {ZERO}
        for k in range(49):
            {STEP}
    for j in range(8):
        out[i, j] = t[i, j] + C[i - 1, j]
"""
PADDED = (
    "T.if_then_else(1 <= y and y < 9 and 1 <= x and x < 9, X[b, c, y - 1, x - 1], T.float32(0))"
)

# Each with the temporaries that remain, and their sizes.
FUSIBLE = {
    "bias": (product_then(each("out[i, j] = bias[j] + t[i, j]")), {"t_acc": 8}),
    "relu": (with_relu(PRODUCT), {"t_acc": 8}),
    "several loads": (
        product_then(each("out[i, j] = T.Select(t[i, j] > C[i, j], t[i, j], T.exp(t[i, j]))")),
        {"t_acc": 8},
    ),
    "transposed output and operand": (
        product_then(nest("j=8 i=6", "D[j, i] = t[i, j] - E[j, i]"), more="D[8,6] E[8,6]"),
        {"t_acc": 8},
    ),
    "flattened": (
        product_then(nest("f=48", "D[f] = T.tanh(t[f // 8, f % 8])"), more="D[48]"),
        {"t_acc": 8},
    ),
    "split into heads": (
        product_then(nest("h=2 i=6 d=4", "D[h, i, d] = t[i, h * 4 + d]"), more="D[2,6,4]"),
        {"t_acc": 8},
    ),
    "into part of the output": (
        product_then(each("D[i, j + 2] = t[i, j]"), more="D[6,10]"),
        {"t_acc": 8},
    ),
    "added to the output": (product_then(each("out[i, j] = out[i, j] + t[i, j]")), {"t_acc": 8}),
    "in place": (
        script("A[6,49] B[49,8] t[6,8]", "", PRODUCT, each(f"t[i, j] = T.max(t[i, j], {ZERO})")),
        {"t_acc": 8},
    ),
    "blocks that branch and join": (
        product_then(
            each("u[i, j] = t[i, j] + bias[j]"),
            nest("j=8 i=6", "v[j, i] = T.sigmoid(u[i, j])"),
            each("out[i, j] = u[i, j] * v[j, i]"),
            locals_="u[6,8] v[8,6]",
        ),
        {"t_acc": 8},
    ),
    "a chain with two results": (
        product_then(each("C[i, j] = t[i, j] + bias[j]"), each("out[i, j] = C[i, j] * t[i, j]")),
        {"t_acc": 8},
    ),
    "a link that is needed later": (
        product_then(
            each("u[i, j] = t[i, j] + bias[j]"),
            each("C[i, j] = T.fabs(u[i, j])"),
            each("out[i, j] = u[5 - i, j]"),
            locals_="u[6,8]",
        ),
        {"u": 48, "t_acc": 8},
    ),
    "an operand made in between": (
        product_then(nest("j=8", "bias[j] = T.exp(bias[j])"), RELU),
        {"t_acc": 8},
    ),
    "an input overwritten in between": (
        product_then(nest("i=6 k=49", "A[i, k] = T.float32(1)"), RELU),
        {"t_acc": 8},
    ),
    "two layers": (
        product_then(
            RELU,
            nest("i=6 j=49 k=8", "u[i, j] = u[i, j] + out[i, k] * B[j, k]", ZERO),
            nest("i=6 j=49", "D[i, j] = u[i, j] + A[i, j]"),
            more="D[6,49]",
            locals_="u[6,49]",
        ),
        {"t_acc": 8, "u_acc": 1},
    ),
    "reduction outermost": (with_relu(nest("k=49 i=6 j=8", STEP, ZERO)), {"t_acc": 8}),
    "unevenly tiled": (with_relu(TILED), {"t_acc": 6}),
    "merged loops": (with_relu(MERGED_LOOPS), {"t_acc": 1}),
    "without blocks": (with_relu(WITHOUT_BLOCKS), {"t_acc": 8}),
    "started by another nest": (
        with_relu(nest("j=8 i=6", "t[i, j] = C[i, j]"), nest("i=6 j=8 k=49", STEP)),
        {"t_acc": 8},
    ),
    "inside a loop": (script(OPERANDS, "t[6,8]", ROW_BY_ROW), {"t_acc": 8}),
    "symbolic sizes": (
        script(
            "A[n,m] B[m,n] bias[n] out[n,n]",
            "t[n,n]",
            nest("i=n j=n k=m", STEP, ZERO),
            nest("j=n i=n", "out[i, j] = t[i, j] + bias[j]"),
        ),
        {"t_acc": 9},
    ),
    "requantized": (
        script(
            "A[2,6,49]int8 B[2,8,49]int8 bias[8]int32 out[2,6,8]int8",
            "t[2,6,8]int32",
            nest(
                "b=2 i=6 j=8 k=49",
                "t[b, i, j] = t[b, i, j] + "
                'T.Cast("int32", A[b, i, k]) * T.Cast("int32", B[b, j, k])',
                0,
            ),
            nest(
                "b=2 i=6 j=8",
                'out[b, i, j] = T.Cast("int8", '
                "T.min(T.max((t[b, i, j] + bias[j]) // 32, -128), 127))",
            ),
        ),
        {"t_acc": 1},
    ),
    "padded convolution": (
        script(
            "X[1,6,8,8] W[4,6,3,3] bias[4] out[1,4,8,8]",
            "pad[1,6,10,10] t[1,4,8,8]",
            nest("b=1 c=6 y=10 x=10", f"pad[b, c, y, x] = {PADDED}"),
            nest(
                "b=1 f=4 y=8 x=8 c=6 p=3 q=3",
                "t[b, f, y, x] = t[b, f, y, x] + pad[b, c, y + p, x + q] * W[f, c, p, q]",
                ZERO,
            ),
            nest("f=4 y=8 x=8", f"out[0, f, y, x] = T.max(t[0, f, y, x] + bias[f], {ZERO})"),
        ),
        {"pad": 600, "t_acc": 8},
    ),
    "max pooling": (
        script(
            "X[8,8] out[4,4]",
            "t[4,4]",
            nest(
                "y=4 x=4 p=2 q=2",
                "t[y, x] = T.max(t[y, x], X[y * 2 + p, x * 2 + q])",
                "T.float32(-1e30)",
            ),
            nest("y=4 x=4", "out[y, x] = T.sigmoid(t[y, x])"),
        ),
        {"t_acc": 1},
    ),
    "least of a row, kept as a column": (
        script(
            "A[6,49] out[6]",
            "t[6,1]",
            nest("i=6 z=1 k=49", "t[i, z] = T.min(A[i, k], t[i, z])", "T.float32(1e30)"),
            nest("i=6", "out[i] = t[i, 0] / T.float32(5)"),
        ),
        {"t_acc": 1},
    ),
}


@pytest.mark.parametrize(("text", "remaining"), FUSIBLE.values(), ids=FUSIBLE)
def test_fused_function_gives_the_same_bits_in_tvm(text, remaining):
    result, log = fused(text)
    assert not log.near_misses
    assert temporaries(result) == remaining
    inputs = arguments(result)
    assert_same(run_in_tvm(text, inputs), run_in_tvm(written(result), inputs))
    assert_same(evaluate(parsed(text), inputs), evaluate(result, inputs))
    assert not fused(written(result))[1].applied


@pytest.mark.parametrize("outer_first", [True, False])
@pytest.mark.parametrize("inner_first", [True, False])
@pytest.mark.parametrize("order", [CLIPS, CLIPS[::-1]])
def test_clipping_in_every_nesting_and_operand_order(order, inner_first, outer_first):
    value = "t[i, j] + bias[j]"
    for (op, bound), first in zip(order, (inner_first, outer_first), strict=True):
        value = f"{op}({bound}, {value})" if first else f"{op}({value}, {bound})"
    text = product_then(each(f"out[i, j] = {value}"))
    result, _ = fused(text)
    assert temporaries(result) == {"t_acc": 8}
    inputs = arguments(result)
    assert_same(evaluate(parsed(text), inputs), evaluate(result, inputs))


LOOK_ALIKES = {
    # The caller would lose the product.
    "is a parameter": script(f"{OPERANDS} t[6,8]", "", PRODUCT, RELU),
    # The sum needs the whole of t.
    "not element-wise": product_then(RELU, nest("j=8 i=6", "bias[j] = bias[j] + t[i, j]", ZERO)),
    # The other element is not finished yet.
    "read at other indices": product_then(each("out[i, j] = t[i, j] + t[5 - i, j]")),
    # One element of t would have to serve a whole row.
    "more than once": product_then(each("out[i, j] = t[i, 0]")),
    # The rest of out must stay as it is.
    "other extents": product_then(nest("i=6 j=4", "out[i, j] = t[i, j]")),
    # Later rows of the product read what the epilogue would already have overwritten.
    "overwrites an input": script(
        "A[6,6] B[6,8]", "t[6,8]", nest("i=6 j=8 k=6", STEP, ZERO), each("B[i, j] = t[i, j]")
    ),
    # The new bias needs A overwritten, which needs the product finished.
    "must wait": product_then(
        nest("i=6 k=49", "A[i, k] = T.float32(1)"), nest("j=8", "bias[j] = A[0, 0]"), RELU
    ),
    # Which store comes last depends on the order of the loops.
    "one element more than once": product_then(nest("j=8 i=6", "D[i + j] = t[i, j]"), more="D[13]"),
    # Each row depends on the one above, in the epilogue's own order.
    "overwrites elements": product_then(nest("j=8 i=6", "out[i, j] = t[i, j] + out[5 - i, 7 - j]")),
    # A recurrence needs its earlier rows.
    "its own result": with_relu(nest("i=6 j=8 k=49", "t[i, j] = t[0, j] + A[i, k]", ZERO)),
    # The sum starts again at its last step.
    "first step": with_relu(MERGED_LOOPS.replace("reduce(49, r)", "reduce(49, 48 - r)")),
    # Threads need accumulators that their author has placed.
    "CPU loops": with_relu(TILED.replace("T.parallel(3)", 'T.thread_binding(3, "blockIdx.x")')),
}


@pytest.mark.parametrize(("reason", "text"), LOOK_ALIKES.items(), ids=LOOK_ALIKES)
def test_look_alike_is_left_alone_with_its_reason(reason, text):
    function = parsed(text)
    result, log = apply_rules(function, ["fuse.epilogue"])
    assert result == function
    assert reason in log.near_misses[Site("fuse.epilogue", "main.t")]


def test_blocked_site_is_left_alone():
    function = parsed(FUSIBLE["two layers"][0])
    result, log = apply_rules(function, ["fuse.epilogue"], {Site("fuse.epilogue", "main.t")})
    assert log.applied == [Site("fuse.epilogue", "main.u")]
    assert temporaries(result) == {"t": 48, "u_acc": 1}


def test_indices_are_folded_first_so_that_a_reshape_is_seen():
    flat = "(i * 8 + h * 4 + d)"
    reshape = nest("i=6 h=2 d=4", f"D[i, h, d] = t[{flat} // 8 % 6, {flat} % 8]")
    text = product_then(reshape, more="D[6,2,4]")
    result, log = apply_rules(parsed(text), ["fold.indices", "fuse.epilogue"])
    assert log.applied == [Site("fold.indices", "main"), Site("fuse.epilogue", "main.t")]
    inputs = arguments(result)
    assert_same(run_in_tvm(text, inputs), run_in_tvm(written(result), inputs))
