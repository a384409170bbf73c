"""Products, and the operators on images, which have their channels last in TFLite."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from foldry.foreign.tflite.reading.operands import Operands, reads
from foldry.foreign.tflite.vocabulary import CHANNELS_FIRST, POOLS, SAME, same_padding
from foldry.foreign.translation import known
from foldry.graph.facts import NotKnown


def _fixed(dims: Sequence[int | None]) -> list[int]:
    known(None not in dims)
    return [dim or 0 for dim in dims]


def _window(x: Operands, kernel: list[int]) -> dict[str, Any]:
    strides = [x.option("strideH"), x.option("strideW")]
    dilations = [x.option("dilationHFactor", 1), x.option("dilationWFactor", 1)]
    known(min(*strides, *dilations, *kernel) > 0)
    window: dict[str, Any] = {"kernel_shape": kernel, "strides": strides}
    if dilations != [1, 1]:
        window["dilations"] = dilations
    if x.option("padding") != SAME:
        return window
    # With a stride of one, the padding is the same for any extent.
    extents = [1 if s == 1 else dim for dim, s in zip(x.dims()[1:3], strides, strict=True)]
    if None in extents and dilations == [1, 1]:
        return window | {"auto_pad": "SAME_UPPER"}
    reaches = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilations, strict=True)]
    before, after = zip(*map(same_padding, _fixed(extents), reaches, strides), strict=True)
    return window | {"pads": [*before, *after]}


@reads("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(x: Operands) -> ir.Value:
    _, height, width, depth = _fixed(x.dims(1))
    [channels] = _fixed(x.dims()[3:])
    if x.source.kind == "CONV_2D":
        weights, groups = x.transposed(1, CHANNELS_FIRST), channels // depth
    else:
        weights, groups = x.transposed(1, (3, 0, 1, 2)), channels
    bias = [x[2]] if x.has(2) else []
    result = x.op("Conv", x.image(), weights, *bias, group=groups, **_window(x, [height, width]))
    return x.channels_last(x.activated(result))


@reads(*POOLS)
def pool(x: Operands) -> ir.Value:
    window = _window(x, [x.option("filterHeight"), x.option("filterWidth")])
    return x.channels_last(x.activated(x.op(POOLS[x.source.kind], x.image(), **window)))


@reads("TRANSPOSE_CONV", sealed=True)
def transposed_convolution(x: Operands) -> ir.Value:
    strides, kernel = [x.option("strideH"), x.option("strideW")], _fixed(x.dims(1))[1:3]
    image, weights = x.image(2), x.transposed(1, (3, 0, 1, 2))
    if None in x.source.outputs[0].dims[1:3] + x.dims(2)[1:3]:
        result = x.channels_last(_fitted(x, x.op("ConvTranspose", image, weights, strides=strides)))
        return x.activated(x.op("Add", result, x[3]) if x.has(3) else result)
    wanted, given = _fixed(x.source.outputs[0].dims[1:3]), _fixed(x.dims(2)[1:3])
    before, after, extra = [], [], []
    for extent, own, size, stride in zip(wanted, given, kernel, strides, strict=True):
        before.append(same_padding(extent, size, stride)[0] if x.option("padding") == SAME else 0)
        surplus = (own - 1) * stride + size - before[-1] - extent
        after.append(max(surplus, 0))
        extra.append(max(-surplus, 0))
    operands = [image, weights, *([x[3]] if x.has(3) else [])]
    result = x.op(
        "ConvTranspose", *operands, strides=strides, pads=before + after, output_padding=extra
    )
    return x.channels_last(x.activated(result))


def _fitted(x: Operands, image: ir.Value) -> ir.Value:
    """Crop or pad an image to the size that the first operand gives while the model runs."""
    lack = x.op("Sub", x.op("Gather", x.indices(0), [1, 2]), x.op("Shape", image, start=2))
    if x.option("padding") != SAME:
        return x.op("Pad", image, x.op("Concat", [0, 0], lack, axis=0), None, [2, 3])
    before = x.op("Div", x.op("Min", lack, [0]), [2])
    amounts = x.op("Concat", before, x.op("Sub", lack, before), axis=0)
    return x.op("Pad", image, amounts, None, [2, 3])


@reads("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", sealed=True)
def resize(x: Operands) -> ir.Value:
    corners, centers = x.option("alignCorners"), x.option("halfPixelCenters")
    known(not (corners and centers))
    grid = "align_corners" if corners else "half_pixel" if centers else "asymmetric"
    image = x.image()
    resized = x.op(
        "Resize",
        image,
        None,
        None,
        x.op("Concat", x.op("Shape", image, end=2), x.indices(1), axis=0),
        mode="linear" if x.source.kind == "RESIZE_BILINEAR" else "nearest",
        coordinate_transformation_mode=grid,
        nearest_mode="round_prefer_ceil" if corners or centers else "floor",
    )
    return x.channels_last(resized)


@reads("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", sealed=True)
def blocks(x: Operands) -> ir.Value:
    op_type = "DepthToSpace" if x.source.kind == "DEPTH_TO_SPACE" else "SpaceToDepth"
    return x.channels_last(x.op(op_type, x.image(), blocksize=x.option("blockSize")))


@reads("FULLY_CONNECTED")
def fully_connected(x: Operands) -> ir.Value:
    known(not x.option("weightsFormat"))
    _, depth = x.dims(1)
    if depth is None:
        raise NotKnown
    rows, bias = x[0], [x[2]] if x.has(2) else []
    if x.option("keepNumDims") and x.rank() != 2:
        result = x.op("MatMul", rows, x.transposed(1, (1, 0)))
        return x.activated(x.op("Add", result, *bias) if bias else result)
    if x.dims()[1:] != [depth]:
        rows = x.op("Reshape", rows, [-1, depth])
    return x.activated(x.op("Gemm", rows, x[1], *bias, transB=1))


@reads("BATCH_MATMUL")
def batch_matmul(x: Operands) -> ir.Value:
    def side(position: int, flag: str) -> ir.Value:
        *batch, rows, columns = range(x.rank(position))
        return x.transposed(position, [*batch, columns, rows]) if x.option(flag) else x[position]

    return x.op("MatMul", side(0, "adjX"), side(1, "adjY"))


@reads("RMS_NORM", sealed=True)
def rms_norm(x: Operands) -> ir.Value:
    value = x[0]
    power = x.op("ReduceMean", x.op("Mul", value, value), [-1])
    root = x.op("Sqrt", x.op("Add", power, x.number(x.option("epsilon"))))
    return x.op("Mul", x.op("Div", value, root), x[1])


@reads("INSTANCE_NORM", sealed=True)
def instance_norm(x: Operands) -> ir.Value:
    known(x.rank() == 4)
    scale, shift = (
        np.broadcast_to(x.array(n).ravel(), _fixed(x.dims()[3:])).copy() for n in (1, 2)
    )
    result = x.op("InstanceNormalization", x.image(), scale, shift, epsilon=x.option("epsilon"))
    return x.channels_last(x.activated(result))


@reads("LOCAL_RESPONSE_NORMALIZATION", sealed=True)
def local_response(x: Operands) -> ir.Value:
    size = 2 * x.option("radius") + 1
    shape = {name: float(x.option(name)) for name in ("beta", "bias")}
    alpha = float(x.option("alpha") * size)
    return x.channels_last(x.op("LRN", x.image(), size=size, alpha=alpha, **shape))


@reads("SPACE_TO_BATCH_ND", sealed=True)
def space_to_batch(x: Operands) -> ir.Value:
    block, border, (*space, depth) = x.integers(1), x.array(2).tolist(), _fixed(x.dims()[1:])
    count, value = len(block), x.op("Pad", x[0], np.pad(border, ((1, 1), (0, 0))).T.ravel())
    tiles = [(n + sum(added)) // size for n, added, size in zip(space, border, block, strict=True)]
    split = [n for pair in zip(tiles, block, strict=True) for n in pair]
    perm = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    value = x.op("Transpose", x.op("Reshape", value, [-1, *split, depth]), perm=perm)
    return x.op("Reshape", value, [-1, *tiles, depth])


@reads("BATCH_TO_SPACE_ND", sealed=True)
def batch_to_space(x: Operands) -> ir.Value:
    block, border, (*tiles, depth) = x.integers(1), x.array(2).tolist(), _fixed(x.dims()[1:])
    count, space = len(block), [n * size for n, size in zip(tiles, block, strict=True)]
    perm = [count, *(n for axis in range(count) for n in (count + 1 + axis, axis)), 2 * count + 1]
    value = x.op("Transpose", x.op("Reshape", x[0], [*block, -1, *tiles, depth]), perm=perm)
    value = x.op("Reshape", value, [-1, *space, depth])
    ends = [n - after for n, (_, after) in zip(space, border, strict=True)]
    return x.op("Slice", value, [before for before, _ in border], ends, [*range(1, count + 1)])
