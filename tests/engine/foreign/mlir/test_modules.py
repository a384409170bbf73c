import codecs

import numpy as np
import onnx_ir
import pytest
from torch_mlir import ir

from foldry.foreign.mlir.document import bytecode, new_context
from foldry.foreign.mlir.program import MlirProgram
from foldry.runtime import open_session
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options

from .modules import Function, assert_same, convolved, operators, optimized, run, vtensor, weight

IMAGE, FEATURES = vtensor(1, 3, 6, 6), vtensor(1, 4, 6, 6)
X = weight(1, 3, 6, 6)


def network(name="main", visibility="", **settings):
    f = Function(IMAGE, name=name)
    return f.returning(convolved(f, "%arg0", **settings), visibility=visibility)


def test_the_result_is_judged_by_torch_mlir_and_timed(tmp_path):
    result = optimized(tmp_path, network(), no_verify=False, no_benchmark=False)
    assert operators(result.to_text()) == ["convolution"]
    assert "torch-mlir" in result.report.check.judge
    assert result.report.timing
    assert_same(network(), result.to_text(), X)


def test_nothing_to_change_comes_back_byte_for_byte(tmp_path):
    f = Function(IMAGE)
    text = "// A remark.\n" + f.returning(f.aten("relu", [1, 3, 6, 6], "%arg0"))
    text += "func.func @other(%x: i32) -> i32 {\n %0 = arith.addi %x, %x : i32\n return %0 : i32\n}"
    content = codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()
    optimized(tmp_path, content, no_verify=False).save(tmp_path / "out.mlir")
    assert (tmp_path / "out.mlir").read_bytes() == content


def test_each_form_comes_back_as_it_came(tmp_path):
    root = ir.Module.parse(network(), new_context()).operation
    plain = optimized(tmp_path, network()).to_text()
    saved = codecs.BOM_UTF8 + network().replace("\n", "\r\n").encode()
    assert optimized(tmp_path, saved).to_text() == plain
    generic = optimized(tmp_path, root.get_asm(print_generic_op_form=True)).to_text()
    assert '"func.func"' in generic
    optimized(tmp_path, bytecode(root)).save(tmp_path / "out.mlir")
    assert (binary := (tmp_path / "out.mlir").read_bytes()).startswith(b"ML\xefR")
    assert {str(ir.Module.parse(each, new_context())) for each in (generic, binary)} == {plain}


def test_a_parse_error_names_its_place(tmp_path):
    with pytest.raises(FoldryError, match=r"'given\.mlir' is not valid MLIR in line 2, column 10"):
        optimized(tmp_path, "func.func @f() {\n  return %missing : i32\n}")


def test_nested_and_private_functions_keep_attributes_and_locations(tmp_path):
    f = Function(IMAGE)
    called = f.add(f"call @inner(%arg0) : ({IMAGE}) -> {FEATURES}", FEATURES)
    y = f.op("aten.tanh", FEATURES, called, attributes="{my.note = 7}")
    f.lines[-1] += ' loc("model.py":12:3)'
    text = f.returning(f.aten("clone", [1, 4, 6, 6], y, None)) + network("inner", "private")
    text = f'module attributes {{my.name = "net"}} {{ {text} module @more {{ {network()} }} }}'
    written = optimized(tmp_path, text, no_verify=False).to_text()
    assert operators(written) == ["tanh", "convolution", "convolution"]
    for kept in ('my.name = "net"', "my.note = 7", '"model.py":12:3', "private @inner"):
        assert kept in written
    assert_same(text, written, X)
    assert optimized(tmp_path, text, to="onnx").report.after.operators == {"Conv": 1, "Tanh": 1}


def test_main_goes_to_onnx_or_nothing_does(tmp_path):
    f = Function(IMAGE)
    text = f.returning(f.aten("relu", [1, 3, 6, 6], "%arg0")) + network("forward")
    assert optimized(tmp_path, text, to="onnx").report.after.operators == {"Relu": 1}
    f = Function(vtensor(10**6, 10**6))
    text = f.returning(f.aten("relu", [10**6, 10**6], "%arg0")) + network("other")
    with pytest.raises(FoldryError, match=r"cannot express 'main'.*too large"):
        optimized(tmp_path, text, to="onnx", no_verify=False)


def test_a_region_of_an_unknown_dialect_does_not_crash_the_inliner(tmp_path):
    unknown = '"my.scope"() ({ "my.end"() : () -> () }) : () -> ()'
    assert optimized(tmp_path, network() + unknown, to="onnx").report.after.nodes == 1
    f = Function(IMAGE)
    called = f.add(f"call @inner(%arg0) : ({IMAGE}) -> {FEATURES}", FEATURES)
    with pytest.raises(FoldryError, match=r"my\.scope"):
        optimized(tmp_path, f.returning(called) + network("inner") + unknown, to="onnx")


def test_unknown_operators_and_effects_keep_their_order(tmp_path):
    f = Function(IMAGE)
    f.custom("my.first", None, "%arg0", [1, 2])
    y = f.custom("my.second", FEATURES, convolved(f, "%arg0"), "how")
    mutable = f.op("copy.to_tensor", FEATURES.replace("vtensor", "tensor"), y)
    before = f.op("copy.to_vtensor", FEATURES, mutable)
    f.op("aten.relu_", f.types[mutable], mutable)
    after = f.op("copy.to_vtensor", FEATURES, mutable)
    f.op("prim.Print", None, "done")
    text = f.returning(f.aten("sub.Tensor", [1, 4, 6, 6], before, after, 1))
    written = optimized(tmp_path, text, no_verify=False).to_text()
    for word in ("my.first", "convolution", "my.second", "to_vtensor", "relu_", "to_vtensor"):
        assert word in written
        written = written.partition(word)[2]
    assert "prim.Print" in written
    with pytest.raises(FoldryError, match=r"my\.second"):
        optimized(tmp_path, text, to="onnx")


def test_control_flow_reads_what_was_rewritten(tmp_path):
    f = Function(IMAGE, "!torch.bool")
    y = convolved(f, "%arg0")
    inner = Function()
    floor = inner.aten("floor", [1, 4, 6, 6], inner.literal("dense<2.5>", [1, 4, 6, 6], "f32"))
    then = "\n".join([*inner.lines, f"torch.prim.If.yield {floor} : {FEATURES}"]).replace(
        "%v", "%w"
    )
    otherwise = f"torch.prim.If.yield {y} : {FEATURES}"
    chosen = f.add(f"torch.prim.If %arg1 -> ({FEATURES}) {{{then}}} else {{{otherwise}}}", FEATURES)
    pair = f.op(
        "prim.TupleConstruct",
        f"!torch.tuple<{FEATURES}, {FEATURES}>".replace("!torch.v", "v"),
        chosen,
        y,
    )
    written = optimized(tmp_path, f.returning(pair), no_verify=False).to_text()
    assert operators(written) == ["convolution"]
    assert "dense<2.000000e+00>" in written


def test_a_list_that_grows_is_not_taken_for_a_constant(tmp_path):
    f = Function(IMAGE)
    y, dims = convolved(f, "%arg0"), f.value([-1])
    f.op("aten.append.t", "!torch.list<int>", dims, 6)
    written = optimized(tmp_path, f.returning(f.aten("view", [24, 6], y, dims))).to_text()
    assert operators(written) == ["convolution", "append.t", "view"]
    assert written.count("torch.constant.int -1") == 1


def test_the_truth_of_a_size_is_not_guessed(tmp_path):
    f = Function(vtensor("?"))
    more = f.op("aten.sub.int", "!torch.int", f.op("aten.size.int", "!torch.int", "%arg0", 0), 2)
    factor = f.op("aten.Int.bool", "!torch.int", f.op("aten.Bool.int", "!torch.bool", more))
    text = f.returning(f.aten("mul.Scalar", ["?"], "%arg0", factor))
    assert optimized(tmp_path, text).to_text() == text


def test_a_computed_axis_leaves_its_operator_alone(tmp_path):
    f = Function(vtensor("?", 3))
    x, axis = f.aten("detach", ["?", 3], "%arg0"), f.op("aten.size.int", "!torch.int", "%arg0", 0)
    text = f.returning(f.aten("softmax.int", ["?", 3], x, axis, None))
    assert operators(optimized(tmp_path, text).to_text()) == ["size.int", "softmax.int"]


def test_cat_skips_an_empty_vector_of_another_rank(tmp_path):
    f = Function(vtensor(0), vtensor(2, 3))
    parts = ["%arg0", "%arg1", f.aten("detach", [2, 3], "%arg1")]
    text = f.returning(f.aten("cat", [4, 3], parts, -2))
    assert operators(optimized(tmp_path, text, no_verify=False).to_text()) == ["cat"]
    assert optimized(tmp_path, text, to="onnx").report.after.operators == {"Concat": 1}


@pytest.mark.parametrize(
    ("name", "dims", "settings"), [("unbind.int", [3], [0]), ("split.Tensor", [1, 3], [1, 0])]
)
def test_an_item_of_a_list_is_read_without_the_others(tmp_path, name, dims, settings):
    f, path = Function(vtensor(20, 3)), tmp_path / "given.mlir"
    parts = f.op(f"aten.{name}", "!torch.list<vtensor>", "%arg0", *settings)
    items = [f.aten("__getitem__.t", dims, parts, n) for n in range(-10, 10)]
    path.write_text(f.returning(*items))
    model, x = MlirProgram.read(path, Options()).functions["main"], weight(20, 3)
    assert len(model.graph) == 20
    session = open_session(onnx_ir.to_proto(model).SerializeToString(), optimized=False)
    np.testing.assert_array_equal(np.vstack(session.run(None, {"arg0": x})), np.roll(x, 10, 0))


def test_symbolic_shapes_stay_bound(tmp_path):
    f = Function(vtensor("?", 3, 6, 6))
    batch = f.add('torch.symbolic_int "s0" {min_val = 1, max_val = 9} : !torch.int', "!torch.int")

    def bind(value, rest):
        shape = f"affine_map<()[s0] -> (s0, {rest})> : {f.types[value]}"
        f.lines.append(f"torch.bind_symbolic_shape {value}, [{batch}], {shape}")
        return value

    y = bind(convolved(f, bind("%arg0", "3, 6, 6"), ("?", 4, 6, 6)), "4, 6, 6")
    size = f.op("aten.size.int", "!torch.int", "%arg0", 0)
    rows = f.aten("view", ["?", 4, 36], y, [size, 4, 36])
    text = f.returning(bind(f.aten("view", ["?", 144], rows, [size, 144]), "144"))
    written = optimized(tmp_path, text, no_verify=False).to_text()
    assert "batch_norm" not in written
    assert written.count("bind_symbolic_shape") == 3
    assert_same(text, written, weight(5, 3, 6, 6))


@pytest.mark.parametrize("dtype", ["bf16", "f16", "f64"])
def test_other_element_types_are_rewritten_or_left_without_a_rollback(tmp_path, dtype):
    f = Function(vtensor(2, 3, element=dtype))
    copy = f.aten("clone", [2, 3], "%arg0", None, element=dtype)
    floor = f.aten("floor", [3], f.literal("dense<[1.5, 2.5, -0.5]>", [3], dtype), element=dtype)
    product = f.aten("mul.Tensor", [2, 3], copy, floor, element=dtype)
    text = f.returning(f.aten("erf", [2, 3], product, element=dtype))
    assert "floor" not in optimized(tmp_path, text, no_verify=False, no_benchmark=False).to_text()


@pytest.mark.parametrize(("training", "mode"), [(True, None), (False, "training")])
def test_decomposed_training_uses_the_batch(tmp_path, training, mode):
    f, x = Function(vtensor(5, 4, 3)), weight(5, 4, 3)
    scale, bias, mean = (weight(4, seed=seed) for seed in range(3))
    y = f.aten(
        "batch_norm", x.shape, "%arg0", scale, bias, mean, mean**2, training, 0.1, 1e-3, False
    )
    result = optimized(tmp_path, f.returning(y), decompose=True, mode=mode, no_verify=False)
    unit = (x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 1e-3)
    assert "norm" not in result.to_text()
    wanted = unit * scale[:, None] + bias[:, None]
    np.testing.assert_allclose(run(result.to_text(), x)[0], wanted, atol=1e-5)


def test_the_mode_switches_batch_norm(tmp_path):
    written = optimized(tmp_path, network(training=True), mode="inference", no_verify=False)
    assert_same(network(), written.to_text(), X)
    written = optimized(tmp_path, network(), mode="training", no_verify=False)
    assert "torch.constant.bool true" in written.to_text()


@pytest.mark.parametrize("mode", [None, "training"])
def test_layer_norm_is_decomposed_only_for_training(tmp_path, mode):
    f = Function(vtensor(2, 3, 4))
    y = f.aten("layer_norm", [2, 3, 4], "%arg0", [3, 4], weight(3, 4), None, 1e-5, False)
    written = optimized(tmp_path, f.returning(y), decompose=True, mode=mode).to_text()
    assert ("layer_norm" in written) == (mode is None)
    assert_same(f.returning(y), written, weight(2, 3, 4))


def test_the_mode_switches_dropout(tmp_path):
    f = Function(vtensor(64))
    text = f.returning(f.aten("dropout", [64], "%arg0", 0.25, False))
    training = optimized(tmp_path, text, mode="training", no_verify=False).to_text()
    assert "torch.constant.bool true" in training
    assert not operators(optimized(tmp_path, training, mode="inference", no_verify=False).to_text())


def test_attention_stays_whole(tmp_path):
    f, dims = Function(IMAGE), [1, 4, 6, 6]
    y, mask = convolved(f, "%arg0"), f.aten("neg", dims, weight(*dims))
    name = "scaled_dot_product_attention"
    text = f.returning(f.aten(name, dims, y, y, y, mask, 0.0, False, None, False))
    written = optimized(tmp_path, text, no_verify=False).to_text()
    assert operators(written) == ["convolution", name]
    assert_same(text, written, X)


def test_unknown_operators_with_other_settings_are_not_merged(tmp_path):
    f = Function(IMAGE)
    y = convolved(f, "%arg0")
    text = f.returning(*(f.aten("roll", [1, 4, 6, 6], y, [n], [2]) for n in (1, 2)))
    assert_same(text, optimized(tmp_path, text).to_text(), X)


def test_gelu_with_tanh_goes_to_onnx(tmp_path):
    f = Function(vtensor(64))
    text = f.returning(f.aten("gelu", [64], "%arg0", "tanh"))
    assert optimized(tmp_path, text, to="onnx", no_verify=False).report.after.nodes == 1


def test_decomposed_training_returns_pytorchs_statistics(tmp_path):
    f, x, stored = Function(vtensor(5, 4)), weight(5, 4), np.abs(weight(4))
    types = [vtensor(5, 4), *[vtensor(4)] * 4]
    name = "aten._native_batch_norm_legit_functional"
    made = f.custom(name, f"({', '.join(types)})", "%arg0", *[stored] * 4, True, 0.1, 1e-3)
    f.lines[-1] = f.lines[-1].replace(made, f"{made}:5", 1)
    f.types |= (results := {f"{made}#{n}": spelling for n, spelling in enumerate(types)})
    written = optimized(tmp_path, f.returning(*results), decompose=True, no_verify=False).to_text()
    mean, inverse = x.mean(0), (x.var(0) + 1e-3) ** -0.5
    moved = [0.9 * stored + 0.1 * new for new in (mean, x.var(0, ddof=1))]
    wanted = [(x - mean) * inverse * stored + stored, mean, inverse, *moved]
    for got, each in zip(run(written, x), wanted, strict=True):
        np.testing.assert_allclose(got, each, atol=1e-5)


def test_training_statistics_may_share_a_literal(tmp_path):
    f = Function(vtensor(5, 4))
    x, stored = f.aten("detach", [5, 4], "%arg0"), f.value(np.abs(weight(4)))
    y = f.aten("batch_norm", [5, 4], x, *[stored] * 4, True, 0.1, 1e-3, False)
    written = optimized(tmp_path, f.returning(y), no_verify=False).to_text()
    assert operators(written) == ["batch_norm"]
