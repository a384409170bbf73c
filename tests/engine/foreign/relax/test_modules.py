import json

import numpy as np
import onnxruntime
import pytest

from foldry.foreign.relax import metadata, native
from foldry.foreign.relax.program import RelaxProgram
from foldry_schemas.errors import FoldryError
from foldry_schemas.options import Options
from tests.engine.foreign.relax.scripts import (
    arrays,
    assert_close,
    assert_same_in_tvm,
    in_tvm,
    module,
    optimized,
    tensor,
)

X = {"x": tensor(4, 4)}
TWICE = "R.permute_dims(R.permute_dims({}))".format
KERNELS = """
@T.prim_func(private=True, s_tir=True)
def shift(A: T.Buffer((4, 4), "float32"), B: T.Buffer((4, 4), "float32")):
    for i, j in T.grid(4, 4):
        with T.sblock("B"):
            u, v = T.axis.remap("SS", [i, j])
            B[u, v] = A[(u * 4 + v) // 4, (u * 4 + v) % 4] + T.float32(1)

@T.prim_func(private=True, s_tir=True)
def odd(A: T.Buffer((4, 4), "float32"), B: T.Buffer((4, 4), "float32")):
    for i in range(4):  # A vector.
        with T.sblock("B"):
            u = T.axis.spatial(4, i)
            B[u, T.ramp(0, 1, 4)] = A[u, T.ramp(0, 1, 4)] + T.broadcast(T.float32(1), 4)

@R.function(private=True)
def double(x: R.Tensor((4, 4), "float32")):
    return R.add(x, x)
"""


def test_a_module_with_nothing_to_change_comes_back_byte_for_byte(tmp_path):
    text = module(X, "y = R.nn.silu( x )  # é\nreturn R.sort(y)").replace("\n", "\r\n")
    optimized(tmp_path, "\ufeff" + text, no_verify=False).save(tmp_path / "result.py")
    assert (tmp_path / "result.py").read_bytes() == (tmp_path / "module.py").read_bytes()


def test_line_endings_stay(tmp_path):
    text = module(X, f"y = R.exp({TWICE('x')}); z = y + y\nreturn z", before="# é\n")
    plain = optimized(tmp_path, text).to_text()
    assert "permute_dims" not in plain
    assert optimized(tmp_path, text.replace("\n", "\r\n")).to_text() == plain.replace("\n", "\r\n")


def test_relax_and_tensorir_are_both_improved(tmp_path):
    body = f"""
        cls = Module
        with R.dataflow():
            a = R.call_tir(cls.shift, (x,), out_ty={X["x"]})
            b = R.exp({TWICE("a")})
            c = cls.double(R.call_tir(cls.odd, (b,), {X["x"]}))
            d = R.negative({TWICE("c")})
            R.output(d)
        return d
    """
    text = module(X, body, members=KERNELS)
    result = optimized(tmp_path, text, no_verify=False, inputs={"x": arrays(X)[0]})
    written = result.to_text()
    assert "permute_dims" not in written
    assert "A[u, v]" in written
    assert "# A vector." in written
    assert (result.report.check.verdict, result.report.rolled_back) == ("verified", [])
    assert_same_in_tvm(written, text, X)


def test_effects_and_branches_keep_their_places(tmp_path):
    given = X | {"c": tensor(dtype="bool")}
    body = f"""
        a = R.exp({TWICE("x")})
        unread = R.print(a, format="first")
        R.assert_op(c, format="second")
        if c:
            b = R.sqrt({TWICE("a")})
            y = {TWICE("b")}
        else:
            y = {TWICE("a")}
        n = T.int64()
        z = R.match_cast(y, R.Tensor((n, 4), "float32"))
        return R.reshape({TWICE("z")}, (n, 2, 2))
    """
    text = module(given, body, decorator="@R.function(pure=False)")
    result = optimized(tmp_path, text).to_text()
    kept = [line for line in text.splitlines() if "permute_dims" not in line]
    assert [line for line in result.splitlines() if line in kept] == kept
    assert "permute_dims" not in result
    assert_same_in_tvm(result, text, given)


def test_names_that_are_bound_again(tmp_path):
    given = X | {"y": tensor(4, 4)}
    body = f"""
        with R.dataflow():
            lv0 = x
            x = {TWICE("y")}
            y = R.exp(lv0)
            pair = (lv0, x)
            R.output(x, y, pair)
        return x, y, pair
    """
    text = module(given, body)
    result = optimized(tmp_path, text).to_text()
    assert "permute_dims" not in result
    assert_same_in_tvm(result, text, given)


def test_a_dataflow_block_hides_a_name_only_inside(tmp_path):
    body = """
        y = R.exp(x)
        with R.dataflow():
            x = R.flatten(-x)
            y = x + x
            total = R.sum(y)
            R.output(total)
        return R.sqrt(R.reshape(x, (16,))), R.sqrt(R.reshape(y, (16,))), total
    """
    text, inputs = module(X, body), arrays(X)
    assert_same_in_tvm(optimized(tmp_path, text).to_text(), text, X)
    optimized(tmp_path, text, to="onnx").save(tmp_path / "model.onnx")
    got = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": inputs[0]})
    assert_close(got, in_tvm(text, inputs))


def test_only_its_result_leaves_a_branch(tmp_path):
    body = """
        if c:
            x = R.flatten(x)
            y = R.exp(x)
        else:
            x = R.flatten(x)
            y = R.sqrt(x)
        return R.add(R.reshape(x, (16,)), R.reshape(y, (16,)))
    """
    result = optimized(tmp_path, module(X | {"c": tensor(dtype="bool")}, body)).to_text()
    assert "R.reshape(x" in result
    assert "R.reshape(y" not in result


def test_a_norm_is_folded_into_large_weights(tmp_path):
    rng, given = np.random.default_rng(0), {"x": tensor(1, 8, 5, 5)}
    stored = [rng.uniform(0.5, 1, dims).astype("float32") for dims in [(8, 8, 3, 3), *[(8,)] * 4]]
    before = f'weights = tvm.ir.load_json("""{metadata.dump(stored)}""")\n'
    w, *rest = (f"R.const(weights[{n}])" for n in range(5))
    body = f"return R.nn.batch_norm(R.nn.conv2d(x, {w}), {', '.join(rest)}, 1, training=False)[0]"
    text = module(given, body, before=before)
    result = optimized(tmp_path, text)
    assert result.report.after.operators == {"nn.conv2d": 1, "add": 1}
    assert result.to_text().count("load_json") == 1
    assert_same_in_tvm(result.to_text(), text, given)


def test_metadata_as_each_version_of_tvm_prints_it():
    tvm = pytest.importorskip("tvm")
    arrays = [np.arange(6, dtype="int8").reshape(2, 3), np.array([True]), np.ones(2, "float16")]
    saved = tvm.ir.save_json({"key": [*map(tvm.runtime.tensor, arrays)]})
    assert_close(metadata.load(saved)["key"], arrays)
    nodes = [
        {"type_key": ""},
        {"type_key": "Map", "keys": ["relax.expr.Constant"], "data": [2]},
        {"type_key": "Array", "data": [3]},
        {"type_key": "relax.expr.Constant", "attrs": {"data": "0"}},
    ]
    encoded = json.loads(metadata.dump(arrays))["nodes"][0]["data"]
    older = json.dumps({"root": 1, "nodes": nodes, "b64ndarrays": [encoded]})
    assert_close(metadata.load(older)["relax.expr.Constant"], arrays[:1])


def test_calls_between_functions_are_inlined_for_onnx(tmp_path):
    body = """
        cls = Module
        y = cls.double(R.nn.dropout(x)[0])
        size = R.shape([2, 8])
        return R.reshape(R.flatten(Module.double(y)), size)
    """
    text, inputs = module(X, body, members=KERNELS), arrays(X)
    optimized(tmp_path, text, to="onnx", no_verify=False).save(tmp_path / "model.onnx")
    got = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": inputs[0]})
    assert_close(got, in_tvm(text, inputs))


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        (module(X, "return R.add(x, w)"), {}, "Line 6, column 25: `w` is not defined"),
        (module(X, "return R.add(x,"), {}, "Line 6, column 21: this is not valid Python"),
        (module(X, "return R.sort(x)"), {"to": "onnx"}, "Line 6, column 16: .* not know R.sort"),
        (module(X, "return x", before='m = tvm.ir.load_json("{")\n'), {}, "metadata is damaged"),
        (module(X, "return x + metadata['c'][0]"), {"to": "onnx"}, "show_meta=True"),
        (module(X, "return " + "-" * 150 + "x"), {}, "nested more than 120 deep"),
        (module(X, "return x"), {"shape": {"y": [1]}}, "There is no input 'y'"),
    ],
)
def test_errors_name_the_place_and_the_cause(tmp_path, text, options, complaint):
    with pytest.raises(FoldryError, match=complaint):
        optimized(tmp_path, text, **options)


def test_nothing_is_executed_and_tvm_gets_no_text_of_the_authors(tmp_path):
    call = f"open({str(tmp_path / 'made')!r}, 'w')"
    body = f"own = R.reshape({TWICE('mine')}, (size, 4))\nz = R.add(own, {call})\nreturn z"
    text = module({"mine": tensor("size", 4)}, body, before=f"{call}\n")
    result = optimized(tmp_path, text, no_verify=False).to_text()
    assert result.count(call) == 2
    assert "permute_dims" not in result
    assert not (tmp_path / "made").exists()
    (part,) = RelaxProgram.read(tmp_path / "module.py", Options()).parts.values()
    script = native.harmless_script(part)
    assert not any(word in script for word in ("own", "mine", "size", "open"))


def test_tvm_is_not_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(native, "is_installed", lambda _: False)
    result = optimized(tmp_path, module(X, f"return R.exp({TWICE('x')})"), no_verify=False)
    assert result.report.after.operators == {"exp": 1}
    assert result.report.check.verdict == "verified"
    assert "TVM is not installed" in result.report.check.summary
