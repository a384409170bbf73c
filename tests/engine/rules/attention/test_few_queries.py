import pytest

from tests.engine.rules.attention.layers import GUARDED, PARTS, feeds, layer, masked
from tests.engine.support import rewritten, weight

FIRST_TOKEN = "ow = MatMul(oj, wo)  whole = Add(ow, bo)  y = Gather<axis=1>(whole, first)"
RULE = "attention.project-queries"


@pytest.mark.parametrize("opset", [9, 11, 17])
@pytest.mark.parametrize("queries", [[0], [0, -1]])
@pytest.mark.parametrize(
    "parts",
    [{}, {"scores": masked("lowest")}, {"scores": masked("never"), "weights": GUARDED}],
    ids=["plain", "masked", "guarded"],
)
def test_keys_and_values_are_not_projected(parts, queries, opset):
    model = layer(opset, output=FIRST_TOKEN, extra={"first": queries}, **parts)
    assert rewritten(model, feeds(1) + feeds(7)).applied[RULE] == 1


def test_a_bias_for_each_head_follows_its_head():
    scores = "raw = MatMul(q, k)  s = Add(raw, places)"
    model = layer(tokens=40, scores=scores, output=FIRST_TOKEN, extra={"places": weight(2, 1, 40)})
    assert rewritten(model).applied[RULE] == 1


def test_an_empty_batch():
    empty = {name: array[:0] for name, array in feeds()[0].items()}
    assert rewritten(layer(output=FIRST_TOKEN), [empty]).applied[RULE] == 1


@pytest.mark.parametrize(
    "parts",
    [
        {"output": PARTS["output"]},  # Every token asks.
        {"tokens": 2},  # There is too little to save.
        {"outputs": "float[?, ?, ?] y, float[?, ?, ?, ?] v"},  # The values are needed anyway.
    ],
)
def test_projections_stay_where_they_are_cheaper(parts):
    assert not rewritten(layer(**{"output": FIRST_TOKEN} | parts)).applied[RULE]
