import numpy as np
import onnx_ir as ir
import pytest

from foldry import FoldryError
from foldry.preparing import prepare
from foldry_schemas.options import Options
from tests.engine.support import parse

MODEL = """g (float[N, 4] a, float[N, M] b) => (float[N, 4] twice, float[N, K] found) {
    twice = Concat<axis = 0>(a, a)
    where = NonZero(b)
    found = Cast<to = 1>(where)
}"""


def prepared(samples=(), **options):
    result = prepare(ir.from_proto(parse(MODEL)), samples, Options(**options))
    graph = result.model.graph
    return {v.name: str(v.shape) for v in (*graph.inputs, *graph.outputs)}, " ".join(result.notes)


def sample(rows):
    return {"a": np.zeros((rows, 4), np.float32), "b": np.zeros((rows, 5), np.float32)}


def test_a_shape_alone_fixes_nothing():
    assert prepared(shape={"a": [3, 4]}) == prepared()


def test_a_size_reaches_the_inputs_that_share_its_name():
    shapes, notes = prepared(shape={"a": [3, 4]}, fix_shapes=True)
    assert (shapes["a"], shapes["b"]) == ("[3,4]", "[3,M]")
    assert "No --shape settles 'b'" in notes


def test_outputs_declare_what_is_inferred_and_not_what_their_names_suggest():
    shapes, _ = prepared([sample(3), sample(3)], fix_shapes=True)
    assert shapes == {"a": "[3,4]", "b": "[3,5]", "twice": "[6,4]", "found": "[2,K]"}


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], {"shape": {"c": [1]}}, "inputs are 'a', 'b'"),
        ([], {"shape": {"a": [1]}}, "Keep the rank"),
        ([], {"shape": {"a": [1, 5]}}, "static sizes"),
        ([], {"fix_shapes": True}, "needs the sizes of 'a', 'b'"),
        ([sample(2), sample(3)], {"fix_shapes": True}, "a sample has the shape"),
        ([sample(2)], {"fix_shapes": True, "shape": {"a": [3, 4]}}, "a sample has the shape"),
    ],
)
def test_impossible_sizes_are_refused(samples, options, message):
    with pytest.raises(FoldryError, match=message) as refusal:
        prepared(samples, **options)
    assert refusal.value.code == "invalid-options"


def test_fixed_sizes_reach_outputs_through_functions():
    model = parse("""<ir_version: 10, opset_import: ["" : 17, "local" : 1]>
        g (float[N, 4] x) => (float[N, 4] y) { y = local.f(x) }
        <domain: "local", opset_import: ["" : 17]> f (a) => (b) { b = Relu(a) }""")
    fixed = prepare(ir.from_proto(model), [], Options(shape={"x": [3, 4]}, fix_shapes=True))
    assert fixed.model.graph.outputs[0].shape == [3, 4]
