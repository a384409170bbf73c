"""Identities, duplicates and chains. Each graph reads float[N,4,6] x."""

import numpy as np
import pytest

from tests.engine.nesting import NESTINGS
from tests.engine.rules.fold.cases import graph
from tests.engine.support import rewritten, weight

SWAP, ROLL = "Transpose<perm = [0, 2, 1]>", "Transpose<perm = [1, 2, 0]>"
FOLDED = [
    ("identity", "a = Dropout(x); b = Sum(a); c = Identity(b)", ""),
    ("same-shape", "a = Reshape(x, [0, 4, 6]); b = Tile(a, [1, 1, 1]); c = Slice(b, [0], end)", ""),
    ("neutral-operand", "a = Mul(one, x); b = Add(a, zero); c = Div(b, one)", ""),
    ("neutral-operand", "a = Add(x, minus_zero); c = Reciprocal(a)", "Reciprocal"),
    ("repeated-operator", "a = Floor(x); b = Round(a); d = Neg(b); c = Neg(d)", "Floor"),
    ("decided-where", "a = Exp(x); c = Where(yes, x, a)", ""),
    ("negated-where", "a = Less(x, one); b = Not(a); c = Where(b, x, zero)", "Less Where"),
    ("same-type", "c = CastLike(x, one)", ""),
    ("gather-everything", "c = Gather<axis = 1>(x, [0, 1, 2, 3])", ""),
    ("common-subexpression", "e = Exp(x); a = Mul(x, e); b = Mul(e, x); c = Sub(a, b)",
     "Exp Mul Sub"),
    ("reshape-chain", "a = Flatten(x); b = Unsqueeze(a, [1]); c = Reshape(b, [0, 3, 8])",
     "Reshape"),
    ("transpose-chain", f"a = {SWAP}(x); c = {ROLL}(a)", "Transpose"),
    ("transposed-and-back", f"a = {SWAP}(x); b = Erf(a); c = {SWAP}(b)", "Erf"),
    ("transpose-of-merged-axes",
     "a = Reshape(x, [-1, 6]); b = Transpose(a); c = Reshape(b, [6, -1, 4])", "Transpose"),
    ("kept-axes", "a = ReduceMax<axes = [1], keepdims = 0>(x); c = Unsqueeze(a, [-2])",
     "ReduceMax"),
    ("cast-chain", "a = Cast<to = 11>(x); c = Cast<to = 1>(a)", ""),
    ("slice-chain", "a = Slice(x, [1], end); c = Slice(a, [1, -1], [3, 0], [0, 2], [1, -2])",
     "Slice"),
    ("slice-of-concat", "a = Exp(x); b = Concat<axis = 1>(x, a); c = Slice(b, [4], end, [1])",
     "Exp"),
    ("concat-chain", "a = Concat<axis = 0>(x, x); c = Concat<axis = -3>(a, x)", "Concat"),
    ("concat-chain", "a, b = Split<axis = 2>(x); c = Concat<axis = 2>(a, b)", ""),
    ("gather-of-stack", "e = Exp(x); a = Unsqueeze(x, [1]); b = Unsqueeze(e, [1]); "
     "d = Concat<axis = 1>(b, a); c = Gather<axis = 1>(d, first)", "Exp"),
    ("pad-chain", "a = Pad(x, [0, 1, 0, 0, 0, 2]); c = Pad(a, [0, 1, 3, 0, 1, 0], zero)", "Pad"),
    ("sequence-element", "a = SplitToSequence<axis = 1>(x); c = SequenceAt(a, first)", "Gather"),
    ("needless-expand", "s = Shape(x); a = Expand(one, s); c = Add(x, a)", "Add"),
    ("known-size", "s = Shape<start = 1>(x); t = Cast<to = 1>(s); u = ReduceSum(t); c = Mul(x, u)",
     "Mul"),
    ("reshape-target", "s = Shape<end = 1>(x); t = Concat<axis = 0>(s, [2, 12]); c = Reshape(x, t)",
     "Reshape"),
]  # fmt: skip
LEFT_ALONE = {
    "0 - x is not x": "y = Sub(zero, x)",
    "-0 + 0 is +0": "a = Add(x, zero); y = Reciprocal(a)",
    "NaN * 0 is NaN": "y = Mul(x, zero)",
    "a reversal keeps the shape": "y = Slice(x, [-1], [-99], [1], [-1])",
    "so does a shift": "y = Pad(x, [0, 1, 0, 0, -1, 0])",
    "and a shuffle": "y = Gather<axis = 1>(x, [0, 2, 1, 3])",
    "the condition varies": "a = Less(x, one); y = Where(a, x, zero)",
    "the runtime's Where loses -0": "a = IsNaN(x); b = Not(a); c = Where(b, x, one); "
    "y = Reciprocal(c)",
    "Sub does not commute": "e = Exp(x); a = Sub(x, e); b = Sub(e, x); y = Mul(a, b)",
    "the attributes differ": "a = Elu<alpha = 2.0>(x); b = Elu(x); y = Sub(a, b)",
    "Abs does not undo Neg": "a = Neg(x); y = Abs(a)",
    "float16 rounds": "a = Cast<to = 10>(x); y = Cast<to = 1>(a)",
    "the Transposes do not cancel": f"a = {ROLL}(x); b = Erf(a); y = {ROLL}(b)",
    "Softmax has an axis": f"a = {SWAP}(x); b = Softmax(a); y = {SWAP}(b)",
    "it comes back elsewhere": "a = ReduceMax<axes = [1], keepdims = 0>(x); y = Unsqueeze(a, [2])",
    "the axes are split otherwise": "a = Reshape(x, [-1, 6]); b = Transpose(a); "
    "y = Reshape(b, [6, 4, -1])",
    "the Slice spans both parts": "a = Concat<axis = 1>(x, x); y = Slice(a, [2], [6], [1])",
    "the halves change places": "a, b = Split<axis = 2>(x); y = Concat<axis = 2>(b, a)",
    "another axis is picked from": "a = Unsqueeze(x, [1]); y = Gather<axis = 2>(a, first)",
    "cropped elements are gone": "a = Pad(x, [0, -1, 0, 0, 0, 0]); y = Pad(a, [0, 1, 0, 0, 0, 0])",
    "the fills differ": "a = Pad(x, [0, 1, 0, 0, 0, 0], one); y = Pad(a, [0, 1, 0, 0, 0, 0])",
    "the axes differ": "a = Concat<axis = 0>(x, x); y = Concat<axis = 1>(a, a)",
    "the end depends on N": "a = Slice(x, [1], [5]); y = Slice(a, [-2], end)",
}


@pytest.mark.parametrize(("rule", "body", "left"), FOLDED, ids=[case[0] for case in FOLDED])
@pytest.mark.parametrize("nest", [None, *NESTINGS])
def test_it_is_folded_at_any_depth(rule, body, left, nest):
    model = graph(f"{body}; y = Sigmoid(c)")
    result = rewritten(nest(model) if nest else model, passes=["fold"])
    assert f"fold.{rule}" in result.applied
    assert nest or result.ops == [*left.split(), "Sigmoid"]


@pytest.mark.parametrize("body", LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_a_look_alike_is_left_alone(body):
    model = graph(body)
    assert rewritten(model, passes=["fold"]).ops == [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("nest", NESTINGS)
def test_dead_code_is_removed_at_any_depth(nest):
    assert "Exp" not in rewritten(nest(graph("unread = Exp(x); y = Abs(x)"))).counts


def test_a_one_that_adds_an_axis_is_not_neutral():
    assert rewritten(graph("y = Mul(x, ones)", result="float[?,?,?,?]")).ops == ["Mul"]


@pytest.mark.parametrize("nest", NESTINGS)
def test_the_sign_of_a_zero_that_leaves_a_body_is_kept(nest):
    model = nest(graph("a = Neg(x); y = Add(a, zero)"))
    last = model.graph.node.add(op_type="Reciprocal", input=["nested_y"], output=["z"])
    model.graph.output[0].name = last.output[0]
    assert "Add" in rewritten(model, [{"x": np.zeros((1, 4, 6), np.float32)}]).counts


@pytest.mark.parametrize(("extents", "count"), [("[3, 4, 6]", 1), ("[3, 1, 6]", 2)])
def test_expands_merge_if_the_second_names_every_dimension(extents, count):
    model = graph(f"a = Expand(x, [4, 1]); y = Expand(a, {extents})", "float[6] x")
    assert rewritten(model).ops == ["Expand"] * count


@pytest.mark.parametrize(
    ("target", "left"),
    [("[-1, 4, 2]", ["MatMul"]), ("[-1, 2, 4]", ["Reshape", "MatMul", "Reshape"])],
)
def test_a_product_needs_no_flattening_unless_its_columns_move(target, left):
    body = f"a = Reshape(x, [-1, 6]); b = MatMul(a, w); y = Reshape(b, {target})"
    assert rewritten(graph(body, w=weight(6, 2))).ops == left


@pytest.mark.parametrize("opset", [7, 9, 11, 13, 18, 21, 23, 25])
def test_a_chain_is_written_in_the_models_opset(opset):
    add = "Unsqueeze<axes = [0]>({})" if opset < 13 else "Unsqueeze({}, [0])"
    body = f"a = {add.format('x')}; y = {add.format('a')}"
    assert rewritten(graph(body, "float[N] x", opset=opset)).ops == ["Unsqueeze"]


def test_a_size_is_read_where_it_first_appears():
    body = "a = Exp(x); b = Transpose(a); s = Shape(b); y = Gather(s, [2])"
    assert rewritten(graph(body, result="int64[1]")).ops == ["Shape"]


def test_equal_sizes_that_are_both_outputs_settle():
    model = graph("a = Exp(x); z = Shape(a); y = Shape(a)", result="int64[3] z, int64[3]")
    assert rewritten(model).applied.total() < 10


def test_a_negative_size_difference_is_truncated_not_floored():
    body = "s = Shape<end = 1>(x); a = Sub(s, [9]); y = Div(a, [2])"
    assert "Div" in rewritten(graph(body, result="int64[1]")).ops


def test_a_size_that_overflows_wraps_around():
    body = "s = Shape<end = 1>(x); a = Add(s, end); y = Less(a, [0])"
    assert "Less" in rewritten(graph(body, result="bool[1]")).ops


def test_a_size_that_is_squared_again_and_again_is_given_up():
    squares = "".join(f"v{i + 1} = Mul(v{i}, v{i}); " for i in range(40))
    body = f"s = Shape<end = 1>(x); v0 = Add(s, [1]); {squares} y = Neg(v40)"
    assert rewritten(graph(body, result="int64[1]"), feeds=[]).counts["Mul"] >= 40


def test_a_backward_slice_to_the_largest_integer_is_spelled_as_the_runtime_reads_it():
    model = graph("y = Slice(x, [-1], [9223372036854775807], [0], [-1])", "float[N] x", "float[?]")
    assert rewritten(model).applied["fold.reversal"] == 1


def test_a_decided_where_stays_if_a_division_would_see_the_sign_of_its_zero():
    model = graph("w = Where(yes, x, x); y = Reciprocal(w)", "float[1] x", "float[1]")
    assert "Where" in rewritten(model, [{"x": np.float32([-0.0])}]).ops


@pytest.mark.parametrize(
    ("size", "result", "left"), [(1, "float[?,?]", "Gather"), ([1, 3], "float[?,?,?]", "Slice")]
)
def test_a_split_drops_its_axis_only_for_a_single_size_of_one(size, result, left):
    body = "a = SplitToSequence<axis = 1, keepdims = 0>(x, size); y = SequenceAt(a, first)"
    assert rewritten(graph(body, result=result, size=size), passes=["fold"]).ops == [left]


def test_a_twin_is_found_among_many_readers():
    readers = "; ".join(f"e{i} = Elu<alpha = {i % 20}.5>(x)" for i in range(40))
    total = f"y = Sum({', '.join(f'e{i}' for i in range(40))})"
    assert rewritten(graph(f"{readers}; {total}"), passes=["fold"]).counts["Elu"] == 20
