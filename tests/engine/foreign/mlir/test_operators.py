"""Each operator's translation, and what is written for it, against torch-mlir's compiler."""

import numpy as np
import onnx_ir
import pytest
from onnx_ir.passes.common import InlinePass, LiftConstantsToInitializersPass

from foldry.foreign.mlir.program import MlirProgram
from foldry.runtime import open_session
from foldry_schemas.options import Options

from .modules import Function, run, vtensor, weight

DIMS = [2, 4, 6, 6]
X = "%arg0"
ONES, ZEROS = [1, 1], [0, 0]
ALIKE = "abs neg relu relu6 sigmoid silu tanh erf exp sin cos hardswish hardsigmoid square trunc"
CASES = {
    "elementwise": [
        *((name, DIMS, X) for name in ALIKE.split()),
        ("gelu", DIMS, X, "none"), ("leaky_relu", DIMS, X, 0.2),
        ("elu", DIMS, X, 0.5, 1, 1), ("hardtanh", DIMS, X, -0.5, 1), ("clamp", DIMS, X, None, 0.5),
        ("add.Tensor", DIMS, X, weight(6), 2), ("rsub.Scalar", DIMS, X, 3, 2),
        ("div.Scalar", DIMS, X, 4), ("pow.Tensor_Scalar", DIMS, X, 3),
        ("maximum", DIMS, X, weight(6)), ("masked_fill.Scalar", DIMS, X, weight(6) > 0, 2.0),
    ],
    "layout": [
        ("permute", [6, 2, 4, 6], X, [-1, 0, 1, 2]), ("transpose.int", [2, 6, 6, 4], X, 1, -1),
        ("flatten.using_ints", [2, 24, 6], X, 1, -2),
        ("unflatten.int", [2, 2, 2, 6, 6], X, 1, [2, 2]),
        ("unsqueeze", [2, 4, 6, 1, 6], X, -2), ("slice.Tensor", [2, 4, 6, 3], X, -1, 1, 99, 2),
        ("select.int", [2, 6, 6], X, 1, -1),
        ("index_select", [2, 3, 6, 6], X, 1, np.int64([3, 0, 3])),
        ("cat", [2, 8, 6, 6], [X, X], 1), ("stack", [2, 2, 4, 6, 6], [X, X], 1),
        ("broadcast_to", [3, *DIMS], X, [3, -1, 4, 6, 6]), ("flip", DIMS, X, [1, 3]),
        ("repeat", [2, 8, 6, 6], X, [1, 2, 1, 1]), ("tril", DIMS, X, -1),
        ("constant_pad_nd", [2, 4, 9, 7], X, [1, 0, 0, 3], 1.5),
        ("gather", [2, 4, 6, 1], X, 3, np.ones((2, 4, 6, 1), np.int64), False),
        ("embedding", [2, 3], weight(5, 3), np.int64([4, 1]), -1, False, False),
    ],
    "reductions": [
        ("mean.dim", [2, 4], X, [-1, 2], False, None), ("amax", [2, 4, 1, 6], X, [2], True),
        ("sum.dim_IntList", [2, 1, 6, 6], X, [1], True, None), ("cumsum", DIMS, X, 2, None),
        ("var.correction", [2, 4, 6], X, [3], 1, False), ("softmax.int", DIMS, X, 1, None),
        ("_log_softmax", DIMS, X, -1, False),
    ],
    "layers": [
        ("linear", [2, 4, 6, 5], X, weight(5, 6), weight(5)), ("matmul", DIMS, X, X),
        ("conv2d", [2, 6, 3, 2], X, weight(6, 2, 3, 2), weight(6), [2, 2], [1, 0], [1, 2], 2),
        ("convolution", [2, 3, 12, 12], X, weight(4, 3, 3, 3), None,
         [2, 2], ONES, ONES, True, ONES, 1),
        ("max_pool2d", [2, 4, 3, 3], X, [3, 3], [2, 2], ONES, ONES, False),
        ("avg_pool2d", [2, 4, 3, 3], X, [3, 3], [2, 2], ONES, False, True, None),
        ("adaptive_avg_pool2d", [2, 4, 1, 1], X, ONES),
        ("adaptive_avg_pool2d", [2, 4, 2, 3], X, [2, 3]),
        ("layer_norm", DIMS, X, [6], None, weight(6), 1e-3, False),
        ("group_norm", DIMS, X, 2, weight(4), weight(4, seed=1), 1e-3, False),
        ("rms_norm", DIMS, X, [6], weight(6), 1e-3),
        ("scaled_dot_product_attention", DIMS, X, X, X, None, 0.0, True, None, False),
        ("scaled_dot_product_attention", DIMS, X, X, X, weight(*DIMS) > -1,
         0.0, False, None, False),
    ],
}  # fmt: skip


@pytest.mark.parametrize("family", CASES)
def test_translation_and_writing_match_torch_mlir(tmp_path, family):
    f, x, path = Function(vtensor(*DIMS)), weight(*DIMS), tmp_path / "given.mlir"
    path.write_text(text := f.returning(*(f.aten(*case) for case in CASES[family])))
    program = MlirProgram.read(path, Options())
    model = program.functions["main"].clone()
    InlinePass()(model)
    session = open_session(onnx_ir.to_proto(model).SerializeToString(), optimized=False)
    LiftConstantsToInitializersPass(size_limit=0)(model)
    for node in model.graph:
        node.meta.clear()  # So that every node is written, and no operator is copied.
    rewritten = run(program.write({"main": model}).decode(), x)
    rows = zip(CASES[family], run(text, x), session.run(None, {"arg0": x}), rewritten, strict=True)
    for (name, *_), wanted, *found in rows:
        for got in found:
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, err_msg=name, strict=True)
