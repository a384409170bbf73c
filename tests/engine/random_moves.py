"""Steps that grow a random graph from one value: what the rules match, and what they nearly do."""

import math

import numpy as np
import onnx

END = 2**63 - 1
MOVES = []


def move(function):
    MOVES.append(function)
    return function


def _axis(g, x, extra=0):
    rank = len(g.shape(x)) + extra
    return g.pick(*range(-rank if g.opset >= 11 else 0, rank))


def _number(g, x):
    special = [-0.0, 0.5, math.inf] if g.dtype(x).kind == "f" else []
    return g.dtype(x).type(g.pick(0, 0, 1, 1, -1, 2, 6, *special))


def _partner(g, x):
    """Something that broadcasts with x."""
    shape = [g.pick(1, dim) for dim in g.shape(x)][g.pick(0, 0, 1, 2) :]
    match g.pick(*range(6)):
        case 0:
            return g.pick(*[name for name in g.results if g.dtype(name) == g.dtype(x)])
        case 1:
            return g.constant(g.draw(shape, g.dtype(x)))
        case 2:
            return g.constant(np.full(g.pick(shape, [1] * 5), _number(g, x)))
        case 3:
            return filled(g, x)
    return g.constant(_number(g, x))


def _size(g, x):
    return g.op("Gather", g.op("Shape", x), [_axis(g, x)])


def _sizes(g, x):
    parts = [g.op("Gather", g.op("Shape", x), [axis]) for axis in range(len(g.shape(x)))]
    return parts + [[1]] * g.pick(0, 1)


@move
def filled(g, x):
    sizes = g.pick(g.shape(x), None, None) or g.op("Shape", x)
    if g.pick(True, False):
        return g.op("Expand", g.constant(np.full(g.pick((), (1,), (1, 1)), _number(g, x))), sizes)
    return g.op("ConstantOfShape", sizes, value=onnx.numpy_helper.from_array(_number(g, x)[None]))


@move
def unary(g, x):
    names = "Abs Neg Neg Relu Relu Floor Ceil Round Sign Identity Dropout Reciprocal Sigmoid Tanh"
    return g.op(g.pick(*names.split()), x)


@move
def binary(g, x):
    floats = ["Div"] if g.dtype(x).kind == "f" else []
    name = g.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum", *floats)
    return g.op(name, *g.rng.sample([x, _partner(g, x)], 2))


@move
def clip(g, x):
    return g.op("Clip", x, min=g.pick(None, _number(g, x)), max=g.pick(None, _number(g, x)))


@move
def where(g, x):
    test = g.op(g.pick("Less", "Equal", "Greater"), g.pick(x, _partner(g, x)), _partner(g, x))
    return g.op("Where", g.pick(test, None) or g.op("Not", test), x, _partner(g, x))


@move
def cast(g, x):
    return g.op("Cast", g.op("Cast", x, to=g.pick(1, 6, 7, 9, 11)), to=g.pick(1, 1, 1, 6, 7, 11))


@move
def reshape(g, x):
    dims = g.shape(x)
    cut = g.pick(*range(len(dims) + 1))
    targets = [0] * cut + [-1], [-1, *dims[cut:]], [*dims[:cut], 2, -1], [1, *dims], dims[::-1]
    return g.op("Reshape", x, g.pick(*targets), allowzero=g.pick(None, None, None, 1))


@move
def computed_reshape(g, x):
    parts = _sizes(g, g.pick(x, x, *g.results))
    if len(parts) > 1 and g.pick(True, False):
        parts[:2] = [g.op("Mul", *parts[:2])]
    if g.pick(True, False):
        g.rng.shuffle(parts)
    if g.pick(True, False):
        parts[g.pick(*range(len(parts)))] = [-1]
    return g.op("Reshape", x, g.op("Concat", *parts, axis=0), allowzero=g.pick(None, None, 1))


@move
def change_rank(g, x):
    name = g.pick("Unsqueeze", "Unsqueeze", "Squeeze", "Squeeze", "Flatten")
    if name == "Flatten":
        return g.op(name, x, axis=_axis(g, x))
    ones = [axis for axis, dim in enumerate(g.shape(x)) if dim == 1]
    return g.op(name, x, axes=[_axis(g, x, 1)] if name == "Unsqueeze" else g.pick(None, [ones[0]]))


@move
def transpose(g, x):
    rank = len(g.shape(x))
    return g.op("Transpose", x, perm=g.pick(None, *[g.rng.sample(range(rank), rank)] * 3))


@move
def cut(g, x):
    count = g.pick(1, 1, 1, 2)
    bounds = (0, 1), (-1, END), (0, END), (1, END), (0, -1), (1, 3), (-3, -1), (-1, -END), (3, 0)
    starts, ends = map(list, zip(*g.rng.sample(bounds, count), strict=True))
    if g.opset >= 10 and count == 1 and g.rng.random() < 0.2:
        ends = size_arithmetic(g, x)
    steps = [g.pick(1, 1, 2) * (-1 if start in (-1, 3) else 1) for start in starts]
    axes = [_axis(g, x) for _ in starts]
    return g.op("Slice", x, starts=starts, ends=ends, axes=axes, steps=g.pick(None, None, steps))


@move
def gather(g, x):
    return g.op("Gather", x, g.pick(0, -1, 1, [0], [0, 1], [1, 0], [[0]]), axis=_axis(g, x))


@move
def concat(g, x):
    parts = [g.pick(x, *g.results[-3:]) for _ in range(g.pick(1, 2, 2, 3))]
    return g.op("Concat", *parts, axis=_axis(g, x))


@move
def stack(g, x):
    axis = _axis(g, x, 1)
    layers = [g.op("Unsqueeze", each, axes=[axis]) for each in (x, g.pick(x, None) or unary(g, x))]
    return g.op("Concat", *layers, axis=g.pick(axis, axis, 0))


@move
def split(g, x):
    axis = _axis(g, x)
    sizes = g.pick(None, [1, g.shape(x)[axis] - 1])
    count = 2 if g.opset >= 18 and sizes is None else None
    parts = g.op("Split", x, results=2, axis=axis, split=sizes, num_outputs=count)
    if g.pick(True, False):
        return g.pick(*parts)
    return g.op("Concat", *g.pick(parts, parts[::-1]), axis=g.pick(axis, _axis(g, x)))


@move
def spread(g, x):
    if g.pick(True, False):
        return g.op("Tile", x, [g.pick(1, 1, 2) for _ in g.shape(x)])
    sizes = g.pick(None, None, [1], [2, *[1] * len(g.shape(x))])
    return g.op("Expand", x, sizes or g.op("Shape", g.pick(*g.results)))


@move
def pad(g, x):
    pads = [g.pick(0, 0, 1, 2) if axis > 1 else 0 for axis in [*range(len(g.shape(x)))] * 2]
    pads[-1] = g.pick(pads[-1], pads[-1], 1, -1)
    return g.op("Pad", x, pads=pads, mode=g.pick(None, None, None, "edge"))


@move
def reduce(g, x):
    name = g.pick("ReduceSum", "ReduceSum", "ReduceMax", "ReduceMean", "ReduceL1")
    return g.op(name, x, axes=g.pick(None, *[[_axis(g, x)]] * 4), keepdims=g.pick(0, 1))


@move
def normalize(g, x):
    name, axis = g.pick("Softmax", "LayerNormalization", "BatchNormalization"), _axis(g, x)
    if name == "BatchNormalization":
        scale, bias, mean = (g.draw(g.shape(x)[1], g.dtype(x)) for _ in range(3))
        return g.op(name, x, scale, bias, mean, np.ones_like(mean), epsilon=3.0)
    scale = [] if name == "Softmax" else [g.draw(g.shape(x)[axis:], g.dtype(x))]
    return g.op(name, x, *scale, axis=axis)


@move
def product(g, x):
    inner, width = g.shape(x)[-1], g.pick(1, 2, 4)
    if len(g.shape(x)) == 2 and g.pick(True, False):
        flipped, bias = g.pick(0, 1), g.draw(g.pick([width], [1, 1], []), g.dtype(x))
        weight = g.draw([inner, width][:: 1 - 2 * flipped], g.dtype(x))
        scales = {"alpha": g.pick(1.0, 2.0), "beta": g.pick(1.0, 0.5)}
        return binary(g, g.op("Gemm", x, weight, bias, transB=flipped, **scales))
    weight = g.draw(g.pick([inner], [2, inner, width], *[[inner, width]] * 4), g.dtype(x))
    return binary(g, g.op("MatMul", x, weight))


@move
def window(g, x):
    channels, spatial = g.shape(x)[1], len(g.shape(x)) - 2
    name, kernel = g.pick("Conv", "Conv", "ConvTranspose", "MaxPool"), [g.pick(1, 2, 3)] * spatial
    padding = g.pick({}, {"pads": [0, 1] * spatial}, {"auto_pad": "SAME_UPPER"})
    settings = {"strides": [g.pick(1, 1, 2)] * spatial, **padding}
    x = g.pick(x, None) or pad(g, x)
    if name == "MaxPool":
        return g.op(name, x, kernel_shape=kernel, ceil_mode=g.pick(None, 1), **settings)
    weight = g.draw(([2, channels] if name == "Conv" else [channels, 2]) + kernel, g.dtype(x))
    result = g.op(name, x, weight, B=g.pick(None, g.draw(2, g.dtype(x))), **settings)
    return g.pick(binary, normalize, clip)(g, result)


@move
def size_arithmetic(g, x):
    size = _size(g, x)
    for _ in range(g.pick(0, 1, 2, 3)):
        name = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
        other = [g.pick(2, 3, -2)]
        if name not in ("Div", "Mod") and g.pick(True, False):
            other = _size(g, g.pick(*g.results))
        size = g.op(name, size, other)
    return size


@move
def positions(g, x):
    limit = g.op("Squeeze", size_arithmetic(g, x), axes=[0])
    return g.op("Range", g.pick(0, 1, 7), limit, g.pick(1, 1, 2, -1))
