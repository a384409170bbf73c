"""Each operator's translation, and each writer, against LiteRT."""

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest

from foldry.foreign.tflite.program import TfliteProgram
from foldry.shapes import Inference
from foldry_schemas.options import Options
from tests.engine.foreign.tflite.nets import Net, assert_same, run, sample

ONE = np.int32(1)


def plain(kind, *operands, **fields):
    return lambda n, x: n.op(kind, x, *operands, **fields)


def positive(kind, *operands):
    return lambda n, x: n.op(kind, n.op("EXP", x), *operands)


def pool(kind, padding):
    sizes = {"filterHeight": 3, "filterWidth": 2, "strideH": 2, "strideW": 1}
    return plain(kind, options="Pool2D", padding=padding, fusedActivationFunction=2, **sizes)


def after_conv(make):
    return lambda n, x: make(n, n.conv(x, 4, 1, 1, 4))


def on_integers(kind):
    def make(n, x):
        numbers = n.op("CAST", n.op("MUL", x, 9.0), dtype="int32")
        return n.op(kind, numbers, [3, -3, 2, -5], dtype="int32")

    return make


def computed(n, numbers):
    return n.op("ADD", numbers, [0], dtype="int32")


def chosen(kind):
    return lambda n, x: n.op("SELECT", n.op(kind, x, 0.25, dtype="bool"), x, n.op("NEG", x))


def lstm(clip, time_major):
    def make(n, x):
        frames, batch = n.op("RESHAPE", x, [12, 8, 4]), 8 if time_major else 12
        states = [n.tensor([batch, 3]) for _ in range(2)]
        for state in states:
            n.graph.tensors[state].isVariable = True
        own, recurrent, bias = ([n.weights(*d) for _ in range(4)] for d in ((3, 4), (3, 3), (3,)))
        return n.op(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            *(frames, *own, *recurrent, -1, -1, -1, *bias, -1, -1, *states, *[-1] * 4),
            options="UnidirectionalSequenceLSTM",
            fusedActivationFunction=4,
            cellClip=clip,
            timeMajor=time_major,
        )

    return make


UNARY = """ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6
RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"""
BINARY = "ADD SUB MUL DIV MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD"
ROW = np.float32([0.5, -2, 3, 1.5])
CASES = {
    **{kind: plain(kind) for kind in UNARY.split()},
    **{kind: after_conv(plain(kind, ROW)) for kind in BINARY.split()},
    **{kind: positive(kind) for kind in ("LOG", "SQRT", "RSQRT")},
    **{kind: chosen(kind) for kind in ("LESS", "GREATER_EQUAL", "NOT_EQUAL")},
    **{f"integer {kind}": on_integers(kind) for kind in ("DIV", "FLOOR_DIV", "FLOOR_MOD")},
    **{
        f"{kind} {keeps}": after_conv(plain(kind, [1, -1], options="Reducer", keepDims=keeps))
        for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
        for keeps in (False, True)
    },
    **{f"{k} {p}": pool(k, p) for k in ("AVERAGE_POOL_2D", "MAX_POOL_2D") for p in (0, 1)},
    **{
        f"{kind} {flag}": plain(kind, [9, 13], **({flag: True} if flag else {}))
        for kind in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        for flag in ("", "alignCorners", "halfPixelCenters")
    },
    **{
        f"TRANSPOSE_CONV {padding}": lambda n, x, padding=padding, dims=dims: n.op(
            "TRANSPOSE_CONV", dims, n.weights(3, 3, 3, 4), x, padding=padding, strideH=2, strideW=2
        )
        for padding, dims in ((0, [2, 12, 16, 3]), (1, [2, 14, 17, 3]))
    },
    "LSTM": lstm(10.0, False),
    "LSTM with a clip": lstm(0.3, True),
    "POW": positive("POW", 1.5),
    "ADD_N": lambda n, x: n.op("ADD_N", x, n.op("TANH", x), x),
    "LEAKY_RELU": plain("LEAKY_RELU", alpha=0.3),
    "tanh GELU": plain("GELU", approximate=True),
    "SOFTMAX": plain("SOFTMAX", beta=0.5),
    "L2_NORMALIZATION": plain("L2_NORMALIZATION", options="L2Norm"),
    "LRN": plain("LOCAL_RESPONSE_NORMALIZATION", radius=1, bias=2.0, alpha=0.3, beta=0.6),
    "ARG_MAX": plain("ARG_MAX", ONE, dtype="int32", outputType=2),
    "TOPK_V2": lambda n, x: n.op("TOPK_V2", x, np.int32(2), results=2)[0],
    "CUMSUM": plain("CUMSUM", ONE, exclusive=True, reverse=True),
    "strided conv": lambda n, x: n.conv(x, 5, 3, 2, 4, stride=2, fusedActivationFunction=3),
    "dilated conv": lambda n, x: n.conv(x, 5, 3, 2, 4, dilationHFactor=2, dilationWFactor=3),
    "grouped conv": lambda n, x: n.conv(x, 6, 3, 3, 2, padding=1),
    "depthwise": lambda n, x: n.conv(x, 1, 3, 3, 8, kind="DEPTHWISE_CONV_2D", depthMultiplier=2),
    "flattening FC": lambda n, x: n.op("FULLY_CONNECTED", x, n.weights(3, 32), n.weights(3)),
    "keeping FC": lambda n, x: n.op("FULLY_CONNECTED", x, n.weights(3, 4), -1, keepNumDims=True),
    "BATCH_MATMUL": lambda n, x: n.op("BATCH_MATMUL", x, x, options="BatchMatMul", adjX=True),
    "DEPTH_TO_SPACE": plain("DEPTH_TO_SPACE", blockSize=2),
    "SPACE_TO_DEPTH": plain("SPACE_TO_DEPTH", blockSize=2),
    "SPACE_TO_BATCH_ND": plain("SPACE_TO_BATCH_ND", [2, 3], [[1, 1], [0, 1]]),
    "BATCH_TO_SPACE_ND": plain("BATCH_TO_SPACE_ND", [1, 2], [[1, 0], [2, 1]]),
    "RESHAPE": plain("RESHAPE", [-1, 12, 4]),
    "TRANSPOSE": plain("TRANSPOSE", [3, 0, 2, 1]),
    "SQUEEZE": lambda n, x: n.op("SQUEEZE", n.op("EXPAND_DIMS", x, ONE), squeezeDims=[1]),
    "CONCATENATION": lambda n, x: n.op("CONCATENATION", x, n.op("TANH", x), axis=-2),
    "PACK": lambda n, x: n.op("PACK", x, n.op("TANH", x), axis=-1, valuesCount=2),
    "UNPACK": lambda n, x: n.op("UNPACK", x, results=4, num=4, axis=3)[2],
    "SPLIT": lambda n, x: n.op("SPLIT", ONE, x, results=3, numSplits=3)[1],
    "SPLIT_V": lambda n, x: n.op("SPLIT_V", x, [1, -1], ONE, results=2, numSplits=2)[1],
    "SLICE": plain("SLICE", [0, 1, 2, 0], [-1, 2, -1, 3]),
    "computed SLICE": lambda n, x: n.op("SLICE", x, [0, 1, 2, 0], computed(n, [-1, 2, -1, 3])),
    "masks": plain(
        "STRIDED_SLICE", [0, -1, 6], [0, 0, 1], [1, 1, -2], beginMask=1, endMask=5, shrinkAxisMask=2
    ),
    "ellipsis": plain(
        "STRIDED_SLICE", [0, 0, 1], [0, 0, 3], [1] * 3, ellipsisMask=1, newAxisMask=2
    ),
    "computed STRIDED_SLICE": lambda n, x: n.op(
        "STRIDED_SLICE", x, computed(n, [1, -1, 2, 1]), [0, 0, 5, 3], [1] * 4,
        beginMask=1, endMask=1, shrinkAxisMask=2,
    ),
    "REVERSE_V2": plain("REVERSE_V2", [2]),
    "GATHER": plain("GATHER", [[3, 0], [1, 1]], axis=2),
    "batched GATHER": plain("GATHER", [[3, 0, 2], [1, 1, 5]], axis=1, batchDims=1),
    "GATHER_ND": plain("GATHER_ND", [[1, 2], [0, 5]]),
    "PAD": after_conv(plain("PAD", [[0, 0], [1, 2], [3, 0], [0, 1]])),
    "PADV2": plain("PADV2", [[0, 0], [1, 2], [3, 0], [0, 1]], 2.5),
    "MIRROR_PAD": plain("MIRROR_PAD", [[0, 0], [1, 2], [3, 0], [0, 1]]),
    "TILE": plain("TILE", [1, 2, 1, 3]),
    "BROADCAST_TO": plain("BROADCAST_TO", [3, 2, 6, 8, 4]),
    "FILL": lambda n, x: n.op("FILL", n.op("SHAPE", x, dtype="int32", outType=2), 2.0),
    "ONE_HOT": lambda n, x: n.op("ONE_HOT", [[0, 2, -1]], np.int32(3), 2.0, -1.0, axis=1),
}  # fmt: skip
FIXED_BATCH = ("TRANSPOSE_CONV", "BATCH_TO_SPACE", "BROADCAST_TO", "batched", "LSTM")


@pytest.fixture(params=[(name, batch) for name in CASES for batch in (2, -1)
                        if batch > 0 or not name.startswith(FIXED_BATCH)], ids=str)  # fmt: skip
def content(request):
    name, batch = request.param
    net = Net()
    result = CASES[name](net, net.input(batch, 6, 8, 4))
    if name == "TOPK_V2":
        net.graph.tensors[-1].type = 2
    return net.finish(result)


def test_translation_computes_what_litert_does(content):
    model = TfliteProgram(content, Options(to="onnx")).functions["main"]
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString())
    arrays = sample(content)
    assert_same(session.run(None, {"t0": arrays[0]}), run(content, arrays))


def test_each_node_can_be_written_by_itself(content):
    program = TfliteProgram(content, Options())
    model = program.functions["main"]
    inference = Inference(model)
    for node in model.graph:
        inference.infer(node)
        if not node.domain:
            node.meta.clear()
    arrays = sample(content)
    assert_same(run(program.write({"main": model}), arrays), run(content, arrays))


@pytest.mark.parametrize(("padding", "kernel", "extra"), [(0, 5, 0), (0, 1, 0), (1, 3, 1)])
def test_a_transposed_convolution_of_any_size(padding, kernel, extra):
    n = Net()
    x = n.input(1, -1, -1, 4)
    sizes = n.op("MUL", n.op("SHAPE", x, dtype="int32", outType=2), [1, 2, 2, 1], dtype="int32")
    sizes = n.op("ADD", sizes, [0, extra, extra, 0], dtype="int32")
    operands = sizes, n.weights(4, kernel, kernel, 4), x, n.weights(4)
    content = n.finish(n.op("TRANSPOSE_CONV", *operands, padding=padding, strideH=2, strideW=2))
    test_translation_computes_what_litert_does(content)
