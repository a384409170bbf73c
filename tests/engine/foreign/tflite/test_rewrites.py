"""The shared rules on TFLite files, with the final check off and LiteRT as the judge."""

import numpy as np
import pytest

from tests.engine.foreign.tflite.nets import (
    Net,
    assert_same,
    kinds,
    optimized,
    packed,
    rewritten,
    run,
    table,
    unpacked,
)

BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]


@pytest.mark.parametrize("dims", [(1, 8, 8), (-1, 8, 8), (-1, -1, -1), (1, 1, 1)])
def test_an_unfused_block_becomes_one_convolution(dims, tmp_path):
    n = Net()
    y = n.conv(n.op("PAD", n.input(*dims, 3), BORDER), 4, 3, 3, 3, padding=1)
    scale = n.op("MUL", n.op("RSQRT", abs(n.weights(4)) + 1), n.weights(4))
    y = n.op("RELU6", n.op("ADD", n.op("MUL", y, scale), n.weights(4)))
    y = n.conv(y, 1, 3, 3, 4, kind="DEPTHWISE_CONV_2D", depthMultiplier=1)
    y = n.op("MUL", y, n.weights(1, 1, 1, 4), fusedActivationFunction=1)
    assert kinds(rewritten(n.finish(y), tmp_path)) == ["CONV_2D", "DEPTHWISE_CONV_2D"]


def test_a_padding_that_is_not_same_stays(tmp_path):
    n = Net()
    y = n.conv(n.op("PAD", n.input(1, 8, 8, 3), BORDER), 4, 3, 3, 3, stride=2, padding=1)
    assert kinds(rewritten(n.finish(n.op("RELU", y)), tmp_path)) == ["PAD", "CONV_2D"]


@pytest.mark.parametrize("dims", [(2,), (-1, 3), (-1, -1)])
def test_a_dense_layer_takes_its_bias_and_activation(dims, tmp_path):
    n = Net()
    y = n.op("FULLY_CONNECTED", n.input(*dims, 6), n.weights(5, 6), -1, keepNumDims=True)
    y = n.op("RELU", n.op("ADD", y, n.weights(5)))
    assert kinds(rewritten(n.finish(y), tmp_path)) == ["FULLY_CONNECTED"]


def test_an_activation_stays_apart_from_a_result_that_others_read(tmp_path):
    n = Net()
    y = n.op("MUL", n.conv(n.input(1, 4, 4, 3), 4, 1, 1, 3), 2.0)
    assert kinds(rewritten(n.finish(n.op("RELU", y), y), tmp_path)) == ["CONV_2D", "RELU"]


def test_chains_duplicates_and_dead_code_go(tmp_path):
    n = Net()
    x = n.op("RESHAPE", n.op("RESHAPE", n.input(2, 6), [3, 4]), [4, 3])
    n.op("EXP", x)
    y = n.op("ADD", n.op("TANH", x), n.op("TANH", x))
    assert kinds(rewritten(n.finish(y), tmp_path)) == ["RESHAPE", "TANH", "ADD"]


def test_outputs_keep_their_names_when_they_become_equal_or_trivial(tmp_path):
    n = Net()
    x = n.input(-1, 3)
    same = n.op("NEG", n.op("NEG", x))
    outputs = [n.op("TANH", x), n.op("TANH", same), same, n.op("EXP", n.weights(2)), x]
    graph = unpacked(rewritten(n.finish(*outputs), tmp_path)).subgraphs[0]
    assert [graph.tensors[k].name.decode() for k in graph.outputs] == [f"t{k}" for k in outputs]
    assert len(graph.operators) < len(n.graph.operators)


def test_quantized_operators_keep_their_parameters(tmp_path):
    n = Net()
    y = n.op("QUANTIZE", n.op("NEG", n.op("NEG", n.input(2, 4))), dtype="int8")
    for _ in range(2):  # The same codes stand for other numbers each time.
        y = n.op("ADD", y, np.int8([1, 20, -30, 4]), dtype="int8")
    coded = [tensor for tensor in n.graph.tensors if tensor.type == 9]
    for k, tensor in enumerate(coded):
        tensor.quantization = table("QuantizationParameters", scale=[(k + 1) / 64], zeroPoint=[k])
    result = rewritten(n.finish(n.op("DEQUANTIZE", y)), tmp_path)
    assert kinds(result) == ["QUANTIZE", "ADD", "ADD", "DEQUANTIZE"]
    kept = [t.quantization for t in unpacked(result).subgraphs[0].tensors if t.quantization]
    assert [(q.scale[0] * 64, q.zeroPoint[0]) for q in kept] == [(k + 1, k) for k in range(5)]


def forget_rank(n, tensor):
    vars(n.graph.tensors[tensor]).update(shape=None, shapeSignature=None, hasRank=False)
    return packed(n.model)


def test_the_shape_of_an_unknown_result_is_not_guessed(tmp_path):
    n = Net()
    y = n.op("MATRIX_DIAG", n.op("NEG", n.op("NEG", n.input(2, 3))))
    n.finish(n.op("SHAPE", y, dtype="int32", outType=2))
    assert kinds(rewritten(forget_rank(n, y), tmp_path)) == ["MATRIX_DIAG", "SHAPE"]


def test_a_computed_target_of_unknown_rank_is_not_taken_for_a_scalar(tmp_path):
    n = Net()
    x = n.op("NEG", n.op("NEG", n.input(2, 3)))
    target = n.op("SHAPE", n.input(3, 2), dtype="int32", outType=2)
    n.finish(n.op("SHAPE", n.op("RESHAPE", x, target), dtype="int32", outType=2))
    assert "NEG" not in kinds(rewritten(forget_rank(n, target), tmp_path))


def test_an_output_of_unknown_rank_is_not_taken_for_a_scalar(tmp_path):
    n = Net()
    y = n.op("MATRIX_DIAG", n.op("NEG", n.op("NEG", n.input(2, 3))))
    n.finish(y, n.op("NEG", n.op("NEG", y)))
    content = forget_rank(n, y)
    assert kinds(rewritten(content, tmp_path))[0] == "MATRIX_DIAG"
    assert optimized(content, tmp_path, no_verify=False)[1].rewrites


def test_variables_are_read_and_assigned_in_their_order(tmp_path):
    n = Net()
    x = n.op("NEG", n.op("NEG", n.input(3)))
    handle = n.op("VAR_HANDLE", dtype="resource", container="", sharedName="v")
    reads = []
    for value in (x, n.op("TANH", x)):
        n.op("ASSIGN_VARIABLE", handle, value, results=0)
        reads.append(n.op("READ_VARIABLE", handle))
    n.graph.outputs = [n.op("SUB", *reads)]
    for tensor in n.graph.tensors:
        tensor.shape = [3] if tensor.type == 0 else []
    content = packed(n.model)
    assert kinds(rewritten(content, tmp_path)) == kinds(content)[2:]
    assert optimized(content, tmp_path, no_verify=False)[1].after.nodes == len(kinds(content)) - 2


def test_two_inputs_of_any_size_may_differ(tmp_path):
    n = Net()
    a, b = n.input(-1, 3), n.input(-1, 3)
    y = n.op("ADD", n.op("NEG", n.op("NEG", a)), b)
    sizes = [n.op("SHAPE", each, dtype="int32", outType=2) for each in (a, b)]
    content = n.finish(y, *sizes)
    result, report = optimized(content, tmp_path, no_verify=False)
    assert "LiteRT" in report.check.judge
    arrays = [n.weights(1, 3), n.weights(4, 3)]
    assert_same(run(result, arrays), run(content, arrays))
