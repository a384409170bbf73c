"""Cells in ONNX's syntax, each from `x{t}` and `h{t}` to `h{n}`, and the graphs around them."""

import numpy as np

from tests.engine.support import parse, weight

GRU = """
    a{n} = Gemm (x{t}, W, b)
    xr{n}, xz{n}, xn{n} = Split <axis = 1> (a{n})
    s{n} = Gemm (h{t}, R, d)
    hr{n}, hz{n}, hn{n} = Split <axis = 1> (s{n})
    pr{n} = Add (xr{n}, hr{n})
    r{n} = Sigmoid (pr{n})
    pz{n} = Add (xz{n}, hz{n})
    z{n} = Sigmoid (pz{n})
    rh{n} = Mul (r{n}, hn{n})
    pn{n} = Add (xn{n}, rh{n})
    n{n} = Tanh (pn{n})
    rest{n} = Sub (one, z{n})
    new{n} = Mul (rest{n}, n{n})
    old{n} = Mul (z{n}, h{t})
    h{n} = Add (new{n}, old{n})
"""
LSTM = """
    a{n} = Gemm (x{t}, W4, b4)
    s{n} = Gemm (h{t}, R4, a{n})
    pi{n}, pf{n}, pg{n}, po{n} = Split <axis = 1> (s{n})
    i{n} = Sigmoid (pi{n})
    f{n} = Sigmoid (pf{n})
    g{n} = Tanh (pg{n})
    o{n} = Sigmoid (po{n})
    old{n} = Mul (f{n}, c{t})
    new{n} = Mul (i{n}, g{n})
    c{n} = Add (old{n}, new{n})
    tc{n} = Tanh (c{n})
    h{n} = Mul (o{n}, tc{n})
"""
CONSTANTS = {
    "W": weight(4, 12, seed=1) / 2,
    "R": weight(4, 12, seed=2) / 2,
    "b": weight(12, seed=3),
    "d": weight(12, seed=4),
    "W4": weight(4, 16, seed=5) / 2,
    "R4": weight(4, 16, seed=6) / 2,
    "b4": weight(16),
    "one": 1.0,
    "yes": True,
    "no": False,
    "axis0": [0],
    **{f"k{n}": n for n in range(8)},
}


def model(text, opset=17, **constants):
    return parse(text, opset, **{**CONSTANTS, **constants})


def unrolled(cell=GRU, length=4, outputs="", change=lambda text: text, **constants):
    steps = "".join(f"x{t} = Gather (x, k{t})" + cell.format(t=t, n=t + 1) for t in range(length))
    states = "".join(f", float[2, 4] {s}" for s in ("h0", "c0") if s not in constants)
    text = f"g (float[{length}, 2, 4] x{states}) => (float[2, 4] h{length}{outputs}) {{ {steps} }}"
    return model(change(text), **{f"k{t}": t for t in range(length)}, **constants)


def looped(cell=GRU, dims="5, 2", trips="k5", start="yes", going="Identity (go)", **constants):
    text = f"""g (float[{dims}, 4] x, float[{dims.split(",")[1]}, 4] h, int64 given)
        => (float[?, 4] last, float[?, ?, 4] all) {{
        dims = Shape (x)
        length = Gather (dims, k0)
        nonempty = Less (k0, length)
        last, all = Loop ({trips}, {start}, h) <body = step (int64 i, bool go, float[?, 4] h0)
            => (bool more, float[?, 4] h1, float[?, 4] y) {{
            next = Add (i, k1)
            x0 = Gather (x, i)
            {cell.format(t=0, n=1)}
            y = Identity (h1)
            more = {going}
        }}>
    }}"""
    return model(text, **constants)


def feeds(length, batch=2, given=0):
    return {"x": weight(length, batch, 4), "h": weight(batch, 4), "given": np.array(given)}
