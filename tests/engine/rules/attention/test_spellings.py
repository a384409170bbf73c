import pytest

from tests.engine.rules.attention.layers import PARTS, REAL, feeds, layer
from tests.engine.support import parse, rewritten

FIRST_TOKEN = "y = Gather<axis=1>(whole, first)"
BIAS = f"{REAL} bias = Where(real, zero, lowest)"
SIZES = """
    b = Shape<end=1>(x)  t = Shape<start=1, end=2>(x)  bh = Mul(b, heads)
    merged = Concat<axis=0>(bh, t, width)  apart = Concat<axis=0>(b, heads, t, width)
    squares = Concat<axis=0>(bh, t, t)  grid = Concat<axis=0>(b, heads, t, t)
"""
BATCH_FIRST = {
    "heads": SIZES
    + "".join(
        f"{n}h = Reshape({n}b, split)  {n}t = Transpose<perm=[0, 2, 1, 3]>({n}h)"
        f" {n} = Reshape({n}t, merged) "
        for n in "qkv"
    ),
    "scores": f"""{BIAS} turned = Transpose<perm=[0, 2, 1]>(k)  raw = MatMul(q, turned)
        four = Reshape(raw, grid)  sum = Add(four, bias)  s = Reshape(sum, squares)""",
    "weights": "p = Softmax<axis=2>(s)",
    "mix": """o = MatMul(p, v)  oa = Reshape(o, apart)
        ot = Transpose<perm=[0, 2, 1, 3]>(oa)  oj = Reshape(ot, join)""",
}
TOKENS_FIRST = {
    "project": "xt = Transpose<perm=[1, 0, 2]>(x)" + PARTS["project"].replace("(x,", "(xt,"),
    "heads": f"""{SIZES} lined = Concat<axis=0>(t, bh, width)
        qh = Reshape(qb, lined)  q = Transpose<perm=[1, 0, 2]>(qh)
        kh = Reshape(kb, lined)  k = Transpose<perm=[1, 2, 0]>(kh)
        vh = Reshape(vb, lined)  v = Transpose<perm=[1, 0, 2]>(vh)""",
    "scores": f"""{BIAS} each = Expand(bias, grid)  flat = Reshape(each, squares)
        raw = MatMul(q, k)  s = Add(raw, flat)""",
    "weights": "p = Softmax<axis=2>(s)",
    "mix": "o = MatMul(p, v)  ot = Transpose<perm=[1, 0, 2]>(o)  oj = Reshape(ot, matrix)",
    "output": f"""ow = Gemm<transB=1>(oj, wo, bo)  size = Shape(xt)  back = Reshape(ow, size)
        whole = Transpose<perm=[1, 0, 2]>(back)  {FIRST_TOKEN}""",
}
EINSUM = {
    "heads": "q = Reshape(qb, split)  k = Reshape(kb, split)  v = Reshape(vb, split)",
    "scores": 's = Einsum<equation="...khd,...qhd->...hqk">(k, q)',
    "mix": 'o = Einsum<equation="bhqk, bkhd -> bqhd">(p, v)  oj = Reshape(o, join)',
}


@pytest.mark.parametrize(
    "parts", [BATCH_FIRST, TOKENS_FIRST, EINSUM], ids=["batch first", "tokens first", "Einsum"]
)
def test_pruning_sees_through_the_spelling(parts):
    output = f"ow = MatMul(oj, wo)  whole = Add(ow, bo)  {FIRST_TOKEN}"
    extra = {"heads": [2], "width": [16], "matrix": [-1, 32]}
    result = rewritten(layer(extra=extra, **{"output": output} | parts), feeds(1) + feeds(6))
    assert result.applied["attention.project-queries"] == 1


def test_an_axis_that_was_never_merged_stays():
    model = parse(
        """g (float[6, 4, 5] a, float[6, 5, 4] b) => (float[2, 3, 4, 4] y) {
            c = MatMul(a, b)  y = Reshape(c, apart)
        }""",
        apart=[2, 3, 4, 4],
    )
    assert rewritten(model).ops == ["MatMul", "Reshape"]


@pytest.mark.parametrize(
    ("equation", "right"),
    [
        ("bii,bij->bij", "2, 3, 3"),  # A diagonal.
        ("bij,bkl->bik", "2, 3, 3"),  # Two separate sums.
        ("bij,bjk->bik", "2, 1, 3"),  # The summed axis is broadcast.
    ],
)
def test_other_sums_stay(equation, right):
    text = f"""g (float[2, 3, 3] a, float[{right}] b) => (float[2, 3, 3] y) {{
        y = Einsum<equation="{equation}">(a, b)
    }}"""
    assert rewritten(text).ops == ["Einsum"]


def test_a_bound_of_one_element_gains_no_axis_when_heads_are_split():
    text = """g (float[2, 3, 4, 4] x, float[2, 3, 4, 4] z) => (float[2, 3, 4, 4] y) {
        a = Reshape(x, merged)  b = Reshape(z, merged)
        last = Transpose <perm = [1, 2, 0]> (a)  clipped = Clip(last, low)
        first = Transpose <perm = [2, 1, 0]> (clipped)  m = MatMul(first, b)  y = Reshape(m, apart)
    }"""
    model = parse(text, merged=[6, 4, 4], apart=[2, 3, 4, 4], low=[0.5])
    assert rewritten(model).applied["attention.split-heads"]
