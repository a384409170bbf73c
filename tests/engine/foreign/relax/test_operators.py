"""Each operator's translation against TVM, and back again."""

import onnxruntime
import pytest

from foldry.foreign.relax.operators.arithmetic import BINARY, REDUCTIONS, UNARY
from foldry.foreign.relax.program import RelaxProgram
from foldry_schemas.options import Options
from tests.engine.foreign.relax.scripts import (
    arrays,
    assert_close,
    in_tvm,
    module,
    optimized,
    tensor,
)

GIVEN = {
    "x": tensor(2, 4, 6, 6), "w": tensor(4, 2, 3, 3), "c": tensor(4), "a": tensor("n", 6),
    "s": tensor(6), "i": tensor(2, 2, dtype="int64"),
}  # fmt: skip
ACTIVATIONS = ["relu", "relu6", "leakyrelu", "gelu", "gelu_tanh", "silu", "softplus", "softmax"]
LESS = "R.less(a, s)"
GROUPS = {
    "arithmetic": [
        *(f"R.{name}(s / R.const(3.0))" for name in UNARY.keys() - {"logical_not", "acosh"}),
        *(f"R.{name}(a, s)" for name in BINARY if "logical" not in name),
        *(f"R.{name}(a, axis=[-1], keepdims=True)" for name in [*REDUCTIONS, "variance", "std"]),
        f"R.logical_xor(R.logical_not({LESS}), R.not_equal(a, s))",
        "R.round(R.const([0.5, 1.5, -2.5]) + R.floor(R.min(s)))", "R.rsqrt(R.square(-a))",
        'R.clip(a, 1, T.float64("inf"))', "R.clip(i, R.prim_value(0), 1)", "R.argmax(a, 1)",
        f"R.where({LESS}, a, s)", 'R.astype(a, "int32")', "R.sum(x)",
        "R.linear(x, a)", 'R.matmul(a, s, out_dtype="float64")', "R.cumsum(s, 0)",
        'R.einsum((x, s), "abcd,d->ca")', "R.divide(-i, i + i - R.ones_like(i))",
    ],
    "movement": [
        "R.reshape(a, (n * 2, 3))", "R.reshape(a, R.shape([-1, 2]))", "R.flatten(a)",
        "R.permute_dims(x)", "R.permute_dims(x, [0, -1, 1, 2])", "R.nn.batch_flatten(x)",
        "R.squeeze(R.expand_dims(s, [0, -1]), [0])", "R.broadcast_to(s, (n, n * 2 + 1, 6))",
        "R.concat([a, a], axis=-1)", "R.stack((s, s), 1)", "R.split(s, 4 - 1)", "R.flip(x, 1)",
        "R.split(x, [1, 3], 1)[1]", "R.strided_slice(x, [1, -1], [1, -2], [99, 0], [2, -1])",
        "R.take(x, i, axis=1)", 'R.take(s, -i, mode="wrap")', 'R.take(s, -i, mode="clip")',
        "R.gather_elements(R.reshape(s, (2, 3)), i, 1)", "R.tile(s, [2, 2])", "R.repeat(x, 2, 1)",
        "R.nn.pad(a, [0, 0, 1, 2], pad_value=3.0)", 'R.nn.pad(s, [1, 2], "reflect")',
        'R.full((n, 2), R.const(2), "float32")', 'R.zeros((2, 2), "int32")', "R.tril(x, 1)",
        "R.triu(x)", "R.arange(1, 9, 2)", "R.full_like(a, R.const(1.5))",
    ],
    "neural": [
        "R.nn.conv2d(x, w, strides=2, padding=[1, 0, 2, 1], groups=2)",
        'R.nn.conv2d(R.permute_dims(x, [0, 2, 3, 1]), R.permute_dims(w, [2, 3, 1, 0]), groups=2, '
        'dilation=2, data_layout="NHWC", kernel_layout="HWIO")',
        "R.nn.conv2d_transpose(x, w, 2, 1, output_padding=1)",
        "R.nn.conv1d(R.sum(x, 2), R.sum(w, 2), padding=1, groups=2)",
        "R.nn.max_pool2d(x, 3, 2, ceil_mode=True)", "R.nn.avg_pool2d(x, (3, 3), padding=(1, 1))",
        "R.nn.avg_pool1d(R.sum(x, 2), 3, padding=1)", "R.nn.adaptive_avg_pool2d(x, (3, 2))",
        "R.nn.adaptive_avg_pool2d(x, 1)", "R.image.resize2d(x, (12, 9))",
        'R.image.resize2d(x, (12, 12), method="nearest_neighbor", rounding_method="floor", '
        'coordinate_transformation_mode="asymmetric")',
        *(f"R.nn.{name}(a - s)" for name in ACTIVATIONS),
        "R.nn.log_softmax(x, 1)", "R.nn.prelu(-x, c)", "R.nn.attention(x, x, x)",
        'R.nn.attention(x, x, x, scale=T.float32(0.5), causal_mask="TopLeft")',
        "R.nn.rms_norm(a, s)", "R.nn.group_norm(x, c, c, 2, 1, [2, 3])",
        "R.nn.instance_norm(x, c, c, 1, [2, 3])", "R.nn.layer_norm(x, c, c, 1, center=False)",
        "R.nn.batch_norm(x, s, s, s, s, 3, scale=False, training=False)",
    ],
}  # fmt: skip


@pytest.fixture(scope="module", params=GROUPS)
def case(request):
    expressions = sorted(GROUPS[request.param])
    lines = [f"y{n} = {text}" for n, text in enumerate(expressions)]
    results = ", ".join(f"y{n}" for n in range(len(lines)))
    text = module(GIVEN, "\n".join(["n = T.int64()", *lines, f"return {results}"]))
    return text, in_tvm(text, arrays(GIVEN))


def test_onnx_gives_what_tvm_gives(tmp_path, case):
    text, expected = case
    optimized(tmp_path, text, to="onnx").save(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_close(session.run(None, dict(zip(GIVEN, arrays(GIVEN), strict=True))), expected)


def test_every_node_can_be_written_back(tmp_path, case):
    text, expected = case
    (tmp_path / "module.py").write_text(text)
    program = RelaxProgram.read(tmp_path / "module.py", Options())
    assert (list(program.functions), program.notes) == (["main"], [])
    for node in program.functions["main"].graph:
        if not node.domain and program.objection(node) is None:
            node.meta.clear()
    result = program.write(program.functions).decode()
    assert_close(in_tvm(result, arrays(GIVEN)), expected)
