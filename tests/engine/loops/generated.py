"""Functions as TVM generates them, and a way to run them in TVM."""

import numpy as np
import tvm
from tvm import te, topi

from foldry.loops.evaluation import sizes_at
from foldry.loops.ir import Buffer
from foldry.loops.traversal import sizes


def tensor(*shape, dtype="float32", name="x"):
    return te.placeholder(shape, dtype, name)


def lowered(build, *inputs):
    outputs = build(*inputs)
    return te.create_prim_func([*inputs, *(outputs if isinstance(outputs, list) else [outputs])])


def dense_relu(m=10, n=12, k=7):
    def build(a, b):
        r = te.reduce_axis((0, k), "k")
        product = te.compute((m, n), lambda i, j: te.sum(a[i, r] * b[r, j], r), "product")
        return topi.nn.relu(product)

    return lowered(build, tensor(m, k, name="a"), tensor(k, n, name="b"))


def scheduled(steps, **shape):
    schedule = tvm.s_tir.Schedule(dense_relu(**shape))
    block = schedule.get_sblock("product")
    steps(schedule, block, *schedule.get_loops(block))
    return schedule.mod["main"]


def tiled(s, block, i, j, k):
    (i0, i1), (j0, j1), (k0, k1) = (
        s.split(i, [None, 4]),
        s.split(j, [None, 4]),
        s.split(k, [None, 3]),
    )
    s.reorder(i0, j0, k0, i1, k1, j1)
    s.parallel(s.fuse(i0, j0))
    s.unroll(k1)
    s.vectorize(j1)


def decomposed(s, block, i, j, k):
    j0, j1 = s.split(j, [None, 4])
    s.reorder(j0, k, j1)
    s.decompose_reduction(block, k)
    s.annotate(i, "pragma_auto_unroll_max_step", 16)


def cached(s, block, i, j, k):
    s.reverse_compute_at(s.cache_write(block, 0, "local"), j)
    s.compute_at(s.cache_read(block, 0, "global"), i)


def flattened(s, block, i, j, k):
    s.split(s.fuse(i, j), [None, 7])


def factored(s, block, i, j, k):
    s.rfactor(s.split(k, [None, 2])[1], 0)


def symbolic():
    n, m = tvm.tirx.Var("n", "int64"), tvm.tirx.Var("m", "int64")
    return lowered(lambda x: topi.nn.softmax(topi.concatenate([x, x], 0)), tensor(n, m))


def image(dtype="float32"):
    return tensor(1, 4, 7, 6, dtype=dtype)


def matrix(dtype="float32", name="x"):
    return tensor(5, 6, dtype=dtype, name=name)


def wide(*shape):
    return tensor(*(tvm.tirx.IntImm("int64", size) for size in shape))


GENERATED = {
    "dense": dense_relu,
    **{
        f.__name__: lambda f=f: scheduled(f)
        for f in (tiled, decomposed, cached, flattened, factored)
    },
    "symbolic": symbolic,
    "conv": lambda: lowered(
        lambda x, w: topi.nn.conv2d_nchw(x, w, 2, 1, 1), image(), tensor(3, 4, 3, 3, name="w")
    ),
    "int8 dense": lambda: lowered(
        lambda x, w: topi.nn.dense(x, w, out_dtype="int32"), matrix("int8"), matrix("int8", "w")
    ),
    **{
        f"{kind} pool": lambda kind=kind: lowered(
            lambda x: topi.nn.pool2d(
                x, (3, 3), (2, 2), (1, 1), (1, 1, 1, 1), kind, False, "NCHW", False
            ),
            image(),
        )
        for kind in ("max", "avg")
    },
    "adaptive pool": lambda: lowered(lambda x: topi.nn.adaptive_pool(x, (3, 4), "avg"), image()),
    "resize": lambda: lowered(lambda x: topi.image.resize2d(x, [0.0] * 4, (9, 11)), image()),
    "layer norm": lambda: lowered(
        lambda x, g, b: topi.nn.layer_norm(x, g, b, [1]),
        *(matrix(), tensor(6, name="g"), tensor(6, name="b")),
    ),
    "log softmax": lambda: lowered(topi.nn.log_softmax, matrix()),
    "argmax": lambda: lowered(lambda x: topi.argmax(x, 1), matrix()),
    "total": lambda: lowered(topi.sum, matrix()),
    "any": lambda: lowered(lambda x: topi.any(x, 0), matrix("bool")),
    "scalar": lambda: lowered(topi.exp, tensor()),
    "reshape": lambda: lowered(lambda x: topi.reshape(topi.transpose(x), (4, 15)), wide(3, 4, 5)),
    "gelu": lambda: lowered(lambda x: x * (topi.erf(x * 0.7) + 1.0), matrix()),
    "fast exp": lambda: lowered(topi.fast_exp, matrix()),
    "half": lambda: lowered(lambda x: topi.clip(topi.sigmoid(x) - x, -1, 1), matrix("float16")),
    "double": lambda: lowered(lambda x: topi.power(topi.abs(x), 0.3), matrix("float64")),
    "quantize": lambda: lowered(lambda x: topi.cast(topi.round(x * 9), "int8"), matrix()),
    **{
        f"requantize by {shift}": lambda shift=shift: lowered(
            lambda x: te.compute(
                x.shape, lambda i, j: tvm.tirx.q_multiply_shift(x[i, j], 1395864371, 31, shift)
            ),
            matrix("int32"),
        )
        for shift in (-2, 3)
    },
    "target": lambda: dense_relu().with_attr("target", tvm.target.Target("llvm")),
    "wrapping": lambda: lowered(lambda x: topi.right_shift(x * x * x - x, 1), matrix("uint8")),
    "remainders": lambda: lowered(
        lambda x: [f(x, -3) for f in (topi.floor_divide, topi.floor_mod, topi.divide, topi.mod)],
        matrix("int32"),
    ),
    "take": lambda: lowered(
        lambda x, i: topi.take(x, i, 0, mode="wrap"), matrix(), tensor(9, dtype="int32", name="i")
    ),
    "mirror pad": lambda: lowered(lambda x: topi.nn.mirror_pad(x, (1, 2), (2, 1)), matrix()),
    "infinite": lambda: lowered(lambda x: topi.isinf(topi.log(topi.nn.relu(x))), matrix()),
}


def arguments_for(function, seed=0):
    random, values = np.random.default_rng(seed), dict.fromkeys(sizes(function), 5)
    return [
        (random.normal(size=sizes_at(p.shape, values)) * (1 if "float" in p.dtype else 40))
        .astype("float64" if "float" in p.dtype else "int64")
        .astype(p.dtype)
        if isinstance(p, Buffer)
        else 3
        for p in function.parameters
    ]


def run_in_tvm(text, arguments):
    built = tvm.compile(tvm.script.from_source(text), target="llvm")
    tensors = [a if isinstance(a, int) else tvm.runtime.tensor(np.asarray(a)) for a in arguments]
    built(*tensors)
    return [t if isinstance(t, int) else t.numpy() for t in tensors]


def assert_close(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        if a.dtype.kind == "f":
            tolerance = 100 * np.finfo(a.dtype).eps if a.itemsize > 2 else np.finfo(a.dtype).eps * 2
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(a, b)
