import subprocess
import sys

import onnx_ir as ir

from foldry.preparing import prepare
from foldry_schemas.options import Options
from tests.engine.support import parse, rewritten

WEIGHTED = """
<ir_version: %d, opset_import: ["" : 8]>
g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }
"""


def prepared(text):
    return prepare(ir.from_proto(parse(text)), [], Options())


def test_weights_leave_the_inputs_of_an_old_model():
    result = prepared(WEIGHTED % 3)
    assert [value.name for value in result.model.graph.inputs] == ["x"]
    assert (result.model.ir_version, list(result.model.graph.initializers)) == (4, ["w"])
    assert "IR version" in result.notes[0]


def test_an_overridable_weight_stays_an_input():
    result = prepared(WEIGHTED % 4)
    assert [value.name for value in result.model.graph.inputs] == ["x", "w"]
    [note] = result.notes
    assert "--freeze-weights" in note


def test_branches_get_names_of_their_own():
    text = """g (bool c, float[2] x) => (float[2] y) {
        t_1 = Exp(x)
        y = If(c) <
            then_branch = a () => (float[2] t) <float[2] k = {1, 2}> { t = Add(t_1, k) },
            else_branch = b () => (float[2] t) <float[2] k = {3, 4}> { t = Mul(t_1, k) }>
    }"""
    model = prepared(text).model
    names = [value.name for node in model.graph.all_nodes() for value in node.outputs]
    names += [name for graph in model.graphs() for name in graph.initializers]
    assert len(set(names)) == len(names) == 6
    assert names[:2] == ["t_1", "y"]
    rewritten(text)


def test_preparing_does_not_load_the_runtime():
    code = "import sys, foldry.preparing; sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
