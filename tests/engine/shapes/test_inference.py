"""Inferred types, shapes and elements against what the runtime computes."""

import numpy as np
import onnx
import pytest

from foldry import formats
from foldry.algebra import substitute
from foldry.graph.facts import facts, shape
from foldry.rewriting.workspace import Workspace
from foldry_schemas.options import Options
from tests.engine.random_graphs import generate
from tests.engine.support import parse, random_feeds, rewritten, run, weight


def inferred(proto):
    """Every tensor of the main graph by name, and where each symbol can be read."""
    model = formats.read(proto).model
    inference = Workspace(model, Options(), frozenset()).inference
    for node in model.graph:
        inference.infer(node)
    values = [*model.graph.inputs, *(value for node in model.graph for value in node.outputs)]
    return {value.name: value for value in values}, inference.origins


def assert_facts_hold(model, samples):
    values, origins = inferred(model)
    names = [name for node in model.graph.node for name in node.output]
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    for feeds in samples:
        arrays = feeds | dict(zip(names, run(model, feeds), strict=True))
        sizes = {
            variable: arrays[value.name].shape[axis]
            for variable, (value, axis) in origins.items()
            if values.get(value.name) is value
        }
        for name, array in arrays.items():
            known = facts(values[name])
            assert known.dtype is None or known.dtype.numpy() == array.dtype, name
            if known.shape is not None:
                assert tuple(substitute(dim, sizes) for dim in known.shape) == array.shape, name
            if known.elements is not None:
                for element, number in zip(known.elements.flat, array.flat, strict=True):
                    assert element is None or substitute(element, sizes) == number, name


@pytest.mark.parametrize("seed", range(1000, 1040))
def test_facts_hold_in_a_random_graph(seed):
    assert_facts_hold(*generate(seed))


@pytest.mark.parametrize(
    "call",
    [
        "Conv<strides = [2], pads = [2, 1], dilations = [2]>(x, w)",
        'Conv<strides = [3], auto_pad = "SAME_LOWER">(x, w)',
        "ConvTranspose<strides = [2], output_padding = [1], pads = [1, 0]>(x, w)",
        "MaxPool<kernel_shape = [2], strides = [3], pads = [0, 1], ceil_mode = 1>(x)",
        "MaxPool<kernel_shape = [3], strides = [2]>(x)",
        "AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1]>(x)",
        'Resize(x, "", scales)',
        "Slice(x, last, first, last, last)",
    ],
)
def test_windows_and_cuts_fit_every_length(call):
    model = parse(
        f"g (float[N,2,L] x) => (float[?,?,?] y) {{ y = {call} }}",
        w=weight(2, 2, 2),
        scales=[1, 1, 1.5],
        last=[-1],
        first=[1],
    )
    assert_facts_hold(model, [{"x": weight(3, 2, length)} for length in range(2, 10)])


def test_a_dimension_is_followed_through_merging_and_splitting():
    text = """g (float[B,S,8] x) => (float[?,?,?] y) {
        rows = Reshape(x, flat)
        sizes = Shape<end = 1>(x)
        target = Concat<axis = 0>(sizes, flat)
        y = Reshape(rows, target)
    }"""
    values, _ = inferred(parse(text, flat=[-1, 8]))
    assert shape(values["y"]) == shape(values["x"])


def test_a_state_that_grows_in_a_loop_has_no_fixed_size():
    text = """g (float[2] x) => (int64[1] y) <int64 trips = {3}> {
        grown = Loop(trips, "", x) <body = b (int64 i, bool c, float[?] s) => (bool d, float[?] t) {
            d = Identity(c)
            t = Concat<axis = 0>(s, x)
        }>
        y = Shape(grown)
    }"""
    assert "Loop" in rewritten(text).ops


def test_a_stale_declaration_is_not_believed():
    text = "g (float[N] x) => (int64[1] y) <float[5] a> { a = Tanh(x) y = Shape(a) }"
    assert_facts_hold(parse(text), [random_feeds(parse(text), 0)])


def test_a_scalar_input_leaves_a_model_static():
    text = """<ir_version: 10, opset_import: ["" : 17, "custom" : 1]>
    g (float[2] x, float k) => (float[2] y) { y = custom.Scale(x, k) }"""
    values, _ = inferred(parse(text))
    assert shape(values["y"]) == (2,)


def test_namesakes_in_two_branches_have_their_own_sizes():
    branch = """{0} () => (int64[1] {0}_size) {{
        t = {1}
        u = Neg(t)
        {0}_size = Shape<start = 1>(u)
    }}"""
    then, other = branch.format("a", "NonZero(x)"), branch.format("b", "NonZero(z)")
    text = f"""g (bool c, float[N] x, float[M] z) => (int64[1] y) {{
        y = If(c) <then_branch = {then}, else_branch = {other}>
    }}"""
    feeds = [{"c": np.array(c), "x": weight(2), "z": weight(5)} for c in (True, False)]
    assert "Neg" not in rewritten(text, feeds).counts


@pytest.mark.parametrize(
    ("first", "element", "joining", "sizes"),
    [
        ("SequenceEmpty()", "Neg(x)", "axis = 0", [None, 3]),
        ("SequenceEmpty()", "Neg(x)", "axis = -1, new_axis = 1", [2, 3, None]),
        # Either the loop or what it starts from may give the only elements.
        ("SequenceConstruct(x)", "Concat<axis = 1>(x, x)", "axis = 1", [2, None]),
        ("SequenceConstruct(x)", "Transpose(x)", "axis = 1", [None, None]),
    ],
)
def test_a_sequence_that_a_loop_fills_is_joined(first, element, joining, sizes):
    text = f"""g (float[2, 3] x, int64 n) => (float[] y) {{
        start = {first}
        all = Loop(n, "", start) <body = b (int64 i, bool c, seq(float[]) s)
                => (bool d, seq(float[]) t) {{
            d = Identity(c) e = {element} t = SequenceInsert(s, e)
        }}>
        y = ConcatFromSequence<{joining}>(all)
    }}"""
    y = inferred(parse(text))[0]["y"]
    assert [dim if isinstance(dim, int) else None for dim in shape(y)] == sizes
    assert facts(y).dtype == onnx.TensorProto.FLOAT
