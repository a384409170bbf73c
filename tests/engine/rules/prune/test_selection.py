import pytest

from tests.engine.nesting import NESTINGS
from tests.engine.rules.fold.cases import graph
from tests.engine.support import parse, rewritten, weight

INPUTS = "float[N,S,8] x"
WEIGHTS = {"w": weight(8, 8), "v": weight(8)}
FIRST, LAST = "y = Gather<axis = 1>(c, [0])", "y = Slice(c, [-1], end, [1])"


def model_of(body, inputs=INPUTS, **settings):
    return graph(body, inputs, **settings, **WEIGHTS)


@pytest.mark.parametrize("selection", [FIRST, LAST, "y = Slice(c, [0], end, [1], [2])"])
@pytest.mark.parametrize(
    "body",
    [
        "a = MatMul(x, w); b = Add(a, x); c = LayerNormalization(b, v)",
        "a = Softmax(x); b = ReduceMax<axes = [2]>(a); c = Div(a, b)",
        "a = Reshape(x, [0, 0, 2, 4]); b = Erf(a); c = Reshape(b, [0, 0, 8])",
        "a, b = Split<axis = 2>(x); d = Mul(a, b); c = Concat<axis = 2>(d, a)",
    ],
)
def test_the_selection_moves_to_the_input(body, selection):
    feeds = [{"x": weight(n, s, 8)} for n, s in [(1, 1), (2, 5), (0, 3)]]
    result = rewritten(model_of(f"{body}; {selection}"), feeds, passes=["prune"])
    assert result.ops[0] in selection
    assert result.counts[result.ops[0]] == 1


@pytest.mark.parametrize("nest", NESTINGS)
def test_it_moves_inside_a_body(nest):
    assert "prune.gather" in rewritten(nest(model_of(f"c = Tanh(x); {FIRST}"))).applied


def test_attention_keeps_all_its_keys_for_one_query():
    body = """q = MatMul(x, w); k = Transpose<perm = [0, 2, 1]>(x); s = MatMul(q, k)
        p = Softmax(s); c = MatMul(p, x); y = Gather<axis = 1>(c, first)"""
    result = rewritten(model_of(body, result="float[?,?]"))
    assert list(result.node("Gather").input)[:1] == list(result.node("Transpose").input) == ["x"]


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(f"c = Softmax<axis = 1>(x); {FIRST}", id="positions are normalized together"),
        pytest.param(f"c = LayerNormalization<axis = 1>(x, v); {FIRST}", id="from that axis on"),
        pytest.param(f"c = CumSum(x, [1]); {LAST}", id="earlier positions count"),
        pytest.param("c = Tanh(x); a = Gather<axis = 1>(c, [0]); y = Add(a, c)", id="all are read"),
        pytest.param("c = Tanh(x); y = Slice(c, [1], end, [1])", id="nearly all are kept"),
    ],
)
def test_a_look_alike_is_left_alone(body):
    assert not any(rule.startswith("prune") for rule in rewritten(model_of(body)).applied)


def test_an_operand_that_may_be_broadcast_has_no_third_position():
    model = model_of("c = Add(x, z); y = Gather<axis = 1>(c, [2])", f"{INPUTS}, float[N,T,8] z")
    feeds = [{"x": weight(2, 4, 8), "z": weight(2, 1, 8)}]
    assert rewritten(model, feeds).ops == ["Add", "Gather"]


def test_an_old_softmax_mixes_every_axis_from_its_own():
    body = "c = Softmax<axis = 0>(x); " + FIRST
    assert rewritten(model_of(body, opset=11)).ops == ["Softmax", "Gather"]
    assert rewritten(model_of(body, opset=13)).ops == ["Gather", "Softmax"]


def test_axes_after_an_empty_one_are_not_confused():
    body = "a = Tanh(x); c = Unsqueeze(a, [3]); y = Slice(c, [1], [1], [3])"
    rewritten(model_of(body, "float[0,1,S] x", result="float[?,?,?,?]"), [{"x": weight(0, 1, 2)}])


def test_an_axis_of_one_is_not_mistaken_for_its_neighbour():
    body = "a = Tanh(x); c = Unsqueeze(a, [1]); y = Slice(c, [1], end, [1], [2])"
    assert rewritten(model_of(body, "float[1,S] x")).ops == ["Tanh", "Unsqueeze", "Slice"]


def test_an_empty_selection_stays_after_a_pool_which_would_refuse_it():
    text = """g (float[1, 2, 8] x) => (float[1, 0, 6] y) {
        a = MaxPool<kernel_shape = [3]>(x)  y = Slice(a, five, nine, axes)
    }"""
    assert rewritten(parse(text, five=[5], nine=[9], axes=[1])).ops[0] == "MaxPool"
