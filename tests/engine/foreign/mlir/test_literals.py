import math

import ml_dtypes
import numpy as np
import pytest
from torch_mlir import ir

from foldry.foreign.mlir.document import descendants, new_context
from foldry.foreign.mlir.literals import LiteralFolding
from foldry.foreign.mlir.tensors import LITERAL, contents

from .modules import ELEMENTS, Function, assert_same, operators, optimized, vtensor, weight

NUMBERS = [0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 0.0, -0.0, 0.3, -0.3, -7.75, 1024.0, 2.0**-14]
NUMBERS += [math.inf, -math.inf, math.nan]
ROUNDINGS = {"floor": math.floor, "ceil": math.ceil, "round": round, "trunc": math.trunc}


def literals(text):
    module = ir.Module.parse(text, new_context())
    return [contents(op) for op in descendants(module.operation) if op.name == LITERAL]


def rounded(name, number):
    return math.copysign(ROUNDINGS[name](number), number) if math.isfinite(number) else number


@pytest.mark.parametrize("no_verify", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_roundings_are_exact(tmp_path, dtype, no_verify):
    given = np.array(NUMBERS, dtype)
    arrays = [given, np.tile(given, 9), *(np.full((2, 3), number) for number in given)]
    text, wanted = "", []
    for name in ROUNDINGS:
        for array in arrays:
            f = Function(name=f"f{len(wanted)}")
            element = ELEMENTS[array.dtype.name]
            text += f.returning(f.aten(name, array.shape, array, element=element))
            wanted.append([rounded(name, float(number)) for number in array.flat])
    result = optimized(tmp_path, text, no_verify=no_verify)
    assert not operators(result.to_text())
    for got, numbers in zip(literals(result.to_text()), wanted, strict=True):
        assert got.dtype == dtype
        assert repr([float(number) for number in got.flat]) == repr(numbers)
    assert (result.report.before.nodes, result.report.after.nodes) == (len(wanted), 0)


@pytest.mark.parametrize(
    "array", [np.int8([-128, 3]), np.uint8([255, 0]), np.int64([2**62 + 1, -1])]
)
def test_integers_round_to_themselves(tmp_path, array):
    f, value = Function(), array
    for name in ROUNDINGS:
        value = f.aten(name, [2], value, element=ELEMENTS[array.dtype.name])
    [got] = literals(optimized(tmp_path, f.returning(value), no_verify=False).to_text())
    np.testing.assert_array_equal(got, array, strict=True)


def test_a_huge_splat_is_never_expanded(tmp_path):
    f, dims = Function(), [10**6, 10**6]
    scaled = f.aten("mul.Scalar", dims, f.literal("dense<1.25>", dims, "f32"), 2)
    text = f.returning(f.aten("round", [10**12], f.aten("view", [10**12], scaled, [-1])))
    result = optimized(tmp_path, text, no_verify=False, no_benchmark=False)
    assert "dense<2.000000e+00> : tensor<1000000000000xf32>" in result.to_text()
    assert not operators(result.to_text())
    assert result.report.check.verdict == "verified"


def test_a_huge_splat_beside_an_input_is_folded_without_running(tmp_path):
    f = Function(vtensor(*(dims := [10**6, 10**6])))
    floor = f.aten("floor", dims, f.literal("dense<2.5>", dims, "f32"))
    text = f.returning(f.aten("mul.Tensor", dims, "%arg0", floor))
    result = optimized(tmp_path, text, no_verify=False, no_benchmark=False)
    assert operators(result.to_text()) == ["mul.Tensor"]
    assert "too large to run" in result.report.notes[0]


@pytest.mark.parametrize("result", [vtensor("?", "?"), "!torch.vtensor<*,f32>", "!torch.vtensor"])
def test_a_vague_result_type_is_kept(tmp_path, result):
    f = Function()
    text = f.returning(f.op("aten.ceil", result, f.literal("dense<-0.5>", [3, 4], "f32")))
    written = optimized(tmp_path, text, no_verify=False).to_text()
    assert "dense<-0.000000e+00> : tensor<3x4xf32>" in written
    assert f"-> {result} {{" in written
    assert not operators(written)


@pytest.mark.parametrize("other", [[2, 3], [4]])
def test_a_conversion_takes_no_shape_from_the_tensor_that_gives_the_type(tmp_path, other):
    f = Function()
    operands = f.literal("dense<2>", [3], "si64"), f.literal("dense<1.0>", other, "f32")
    result = optimized(tmp_path, f.returning(f.aten("type_as", [3], *operands)), no_verify=False)
    assert [rewrite.rule for rewrite in result.report.rewrites] == ["fold.splat"]
    [got] = literals(result.to_text())
    np.testing.assert_array_equal(got, np.float32([2, 2, 2]), strict=True)


def test_an_empty_tensor_is_no_splat():
    f = Function()
    text = f.returning(f.aten("zeros", [0], [0], None, None, None, None))
    module = ir.Module.parse(text, new_context())
    before = str(module)
    assert not LiteralFolding(module.operation, {"fold.splat"}).sites
    assert str(module) == before


def test_a_resource_is_folded_though_another_operator_reads_it(tmp_path):
    f, array = Function(vtensor(500)), 3 * weight(500)
    stored = f.literal("dense_resource<blob>", [500], "f32")
    text = f.returning(f.aten("trunc", [500], stored), f.aten("mul.Tensor", [500], "%arg0", stored))
    blob = f"0x04000000{array.tobytes().hex()}"
    text += f'{{-# dialect_resources: {{ builtin: {{ blob: "{blob}" }} }} #-}}'
    written = optimized(tmp_path, text).to_text()
    assert operators(written) == ["mul.Tensor"]
    assert_same(text, written, weight(500, seed=1))


def test_a_resource_without_data_is_left_alone(tmp_path):
    f = Function()
    text = f.returning(f.aten("floor", [5], f.literal("dense_resource<__elided__>", [5], "f32")))
    assert optimized(tmp_path, text, no_verify=False).to_text() == text


def test_decimals_round_as_in_pytorch(tmp_path):
    f, array = Function(), np.float32([0.125, 2.675, -0.004, 1250])
    text = f.returning(*(f.aten("round.decimals", [4], array, n) for n in (2, -2)))
    up, down = literals(optimized(tmp_path, text).to_text())
    assert up.tobytes() == np.float32([0.12, 2.68, -0.0, 1250]).tobytes()
    assert down.tobytes() == np.float32([0, 0, -0.0, 1200]).tobytes()


def test_skipping_the_rule_leaves_the_rounding(tmp_path):
    f = Function()
    text = f.returning(f.aten("floor", [9], weight(9)))
    assert optimized(tmp_path, text, skip=["fold"]).to_text() == text


def test_what_a_rounding_reads_is_folded_with_it(tmp_path):
    f, halves = Function(), np.array([0.75, -1.25], ml_dtypes.bfloat16)
    counted = f.aten("arange", [999], 999, None, None, None, None, element="si64")
    thirds = f.aten("floor", [999], f.aten("div.Scalar", [999], counted, 3))
    doubled = f.aten("mul.Scalar", [2], halves, 2, element="bf16")
    text = f.returning(thirds, f.aten("round", [2], doubled, element="bf16"))
    written = optimized(tmp_path, text, no_verify=False).to_text()
    assert [array.tolist() for array in literals(written)] == [
        [n // 3 for n in range(999)],
        [2, -2],
    ]
