import onnx
import pytest

from foldry import FoldryError, formats
from tests.engine.support import parse, weight

IMPORTS = 'opset_import: ["" : 17, "local" : 1]'


def refusal(model):
    with pytest.raises(FoldryError) as caught:
        formats.read(model)
    assert caught.value.code == "limit-exceeded"
    return caught.value.message


def branches(depth, innermost="Neg(x)"):
    """Nodes that compute `y{depth}` from `c` and `x`."""
    nodes = f"y0 = {innermost}"
    for i in range(1, depth + 1):
        nodes = f"""y{i} = If(c) <then_branch = a{i} () => (float[1] y{i - 1}) {{ {nodes} }},
            else_branch = b{i} () => (float[1] e{i}) {{ e{i} = Abs(x) }}>"""
    return nodes


def model_text(nodes, *functions, result="y"):
    """Function `local.f{i}` has the nodes `functions[i]`."""
    head = f"<ir_version: 10, {IMPORTS}> g (bool c, float[1] x) => (float[1] {result})"
    return f"{head} {{ {nodes} }}" + "".join(
        f'\n<domain: "local", {IMPORTS}> f{i} (c, x) => (y) {{ {body} }}'
        for i, body in enumerate(functions)
    )


def calls(depth, step="y = local.f{0}(c, x)"):
    steps = [step.format(i) for i in range(1, depth)]
    return parse(model_text("y = local.f0(c, x)", *steps, "y = Neg(x)"))


def test_every_call_of_a_function_counts_its_nodes():
    doubling = "a = local.f{0}(c, x)  y = local.f{0}(c, a)"
    formats.read(calls(21, doubling))
    assert "2,000,000 nodes" in refusal(calls(22, doubling))


def test_a_flat_graph_is_refused_before_its_nodes_are_looked_at():
    model = parse(model_text("y = Neg(x)"))
    empty_node = onnx.GraphProto(node=[onnx.NodeProto()]).SerializeToString()
    model.graph.MergeFromString(empty_node * 2_000_000)
    assert "2,000,000 nodes" in refusal(model)


def test_functions_call_each_other_as_deeply_as_the_runtime_allows():
    formats.read(calls(100))
    assert "100 deep" in refusal(calls(101))


def test_subgraphs_are_counted_through_functions():
    def through_a_call(depth):
        inner = f"{branches(depth)}  y = Identity(y{depth})"
        return parse(model_text(branches(20, "local.f0(c, x)"), inner, result="y20"))

    formats.read(through_a_call(10))
    assert "30 levels" in refusal(through_a_call(11))


@pytest.mark.parametrize("depth", [31, 40, 200])
def test_deep_text_is_refused_whichever_parser_gives_up_first(depth, tmp_path):
    path = tmp_path / "deep.onnxtxt"
    path.write_text(model_text(branches(depth), result=f"y{depth}"))
    assert "30 levels" in refusal(path)


@pytest.mark.parametrize("weights", [1, 10_000])
def test_a_deep_file_is_not_called_damaged(weights, tmp_path):
    model = parse(model_text("y = Neg(x)"))
    graph = model.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
    graph.initializer.append(onnx.numpy_helper.from_array(weight(weights), "w"))
    (tmp_path / "deep.onnx").write_bytes(model.SerializeToString())
    assert "30 levels" in refusal(tmp_path / "deep.onnx")
