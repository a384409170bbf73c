import pytest

from tests.engine.rules.attention.layers import GUARDED, feeds, layer, masked
from tests.engine.support import rewritten, weight

BY_HEAD = "raw = MatMul(q, k)  s = Add(raw, slopes)"
SLOPES = {"slopes": weight(2, 1, 1)}


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    "parts",
    [{}, {"scores": masked("never"), "weights": GUARDED}, {"scores": BY_HEAD, "extra": SLOPES}],
)
def test_head_by_head(parts, opset):
    result = rewritten(layer(opset, **parts), feeds(1) + feeds(6), variant="by-head")
    assert "Loop" in result.ops
    assert "Softmax" not in result.ops


def test_long_sequences_in_blocks_of_queries():
    scores = "raw = MatMul(q, k)  s = Add(raw, places)"
    model = layer(rows=1, tokens=751, scores=scores, extra={"places": weight(751, 751)})
    assert rewritten(model, variant="by-block").counts["Softmax"] == 2


def test_the_standard_operator():
    assert rewritten(layer(23), variant="standard").counts["Attention"] == 1


@pytest.mark.parametrize("parts", [{}, {"scores": masked("lowest")}])
def test_the_runtimes_operator(parts):
    result = rewritten(layer(**parts), feeds(), variant="runtime", target="onnxruntime")
    assert "MultiHeadAttention" in result.ops


@pytest.mark.parametrize(
    ("parts", "variant"),
    [
        ({"weights": GUARDED}, "runtime"),  # No operator has the guard.
        ({"scores": masked("never")}, "standard"),  # It would clear the all-masked row.
        ({"tokens": 5}, "by-head"),  # These scores fit the cache as they are.
        ({}, None),  # Nothing has shown a gain.
    ],
)
def test_no_variant_is_taken(parts, variant):
    result = rewritten(layer(23, **parts), feeds(), variant=variant, target="onnxruntime")
    assert "Softmax" in result.ops
