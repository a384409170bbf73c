"""One layer of attention, of which a test can replace any part."""

import numpy as np

from tests.engine.support import parse, weight

HEADS, WIDTH = 2, 16
PARTS = {
    "project": """
        qw = MatMul(x, wq)  qb = Add(bq, qw)
        kw = MatMul(x, wk)  kb = Add(kw, bk)
        vw = MatMul(x, wv)  vb = Add(vw, bv)
    """,
    "heads": """
        qh = Reshape(qb, split)  q = Transpose<perm=[0, 2, 1, 3]>(qh)
        kh = Reshape(kb, split)  k = Transpose<perm=[0, 2, 3, 1]>(kh)
        vh = Reshape(vb, split)  v = Transpose<perm=[0, 2, 1, 3]>(vh)
    """,
    "scores": "s = MatMul(q, k)",
    "weights": "p = Softmax<axis=3>(s)",
    "mix": "o = MatMul(p, v)  ot = Transpose<perm=[0, 2, 1, 3]>(o)  oj = Reshape(ot, join)",
    "output": "ow = MatMul(oj, wo)  y = Add(ow, bo)",
}
GUARDED = "soft = Softmax<axis=3>(s)  nan = IsNaN(soft)  p = Where(nan, zero, soft)"
REAL = "wide = Reshape(mask, spread)  real = Cast<to=9>(wide)"


def masked(fill):
    return f"{REAL} raw = MatMul(q, k)  bias = Where(real, zero, {fill})  s = Add(raw, bias)"


def layer(opset=17, rows="b", tokens="t", outputs="float[?, ?, ?] y", extra=None, **parts):
    size = HEADS * WIDTH
    body = "\n".join((PARTS | parts).values())
    constants = {
        **{f"w{n}": weight(size, size, seed=i) / 6 for i, n in enumerate("qkvo")},
        **{f"b{n}": weight(size, seed=i) for i, n in enumerate("qkvo")},
        "split": [0, 0, HEADS, WIDTH],
        "join": [0, 0, size],
        "spread": [0, 1, 1, -1],
        "first": [0],
        "zero": 0.0,
        "half": 0.5,
        "three": 3.0,
        "mild": -10000.0,
        "lowest": np.finfo(np.float32).min,
        "never": -np.inf,
        **(extra or {}),
    }
    inputs = f"float[{rows}, {tokens}, {size}] x, int64[{rows}, {tokens}] mask"
    return parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset, **constants)


def feeds(tokens=5, hidden_row=True):
    """Three rows: whole, with holes, and all masked or left-padded."""
    mask = np.ones((3, tokens), np.int64)
    mask[1, 1::2], mask[2, : tokens if hidden_row else tokens // 2] = 0, 0
    return [{"x": weight(3, tokens, HEADS * WIDTH), "mask": mask}]
