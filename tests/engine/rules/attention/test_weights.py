import pytest

from tests.engine.rules.attention.layers import GUARDED, PARTS, REAL, feeds, layer, masked
from tests.engine.support import rewritten, weight

SCALED = {
    "split": "qs = Mul(q, half)  ks = Mul(half, k)  s = MatMul(qs, ks)",
    "scores": "raw = MatMul(q, k)  s = Div(raw, three)",
    "keys": "ks = Div(k, three)  s = MatMul(q, ks)",
}
MERGED = {
    "split": {"project": "w = MatMul(x, all)  a = Add(w, each)  qb, kb, vb = Split<axis=2>(a)"},
    "stacked": {
        "project": "w = MatMul(x, all)  a = Add(w, each)  five = Reshape(a, stack)",
        "heads": """
            t = Transpose<perm=[2, 0, 3, 1, 4]>(five)
            q = Gather(t, i0)  kt = Gather(t, i1)  v = Gather(t, i2)
            k = Transpose<perm=[0, 1, 3, 2]>(kt)
        """,
    },
}
ONE_MATRIX = {"all": weight(32, 96) / 6, "each": weight(96), "stack": [0, 0, 3, 2, 16]}
ONE_MATRIX |= {"i0": 0, "i1": 1, "i2": 2}


def folded(samples=None, **parts):
    return rewritten(layer(**parts), samples or feeds(), passes=["fold", "attention"])


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize("scores", SCALED.values(), ids=SCALED)
def test_only_the_biases_of_the_queries_and_the_output_remain(scores, opset):
    counts = folded(scores=scores, opset=opset).counts
    assert (counts["Mul"], counts["Div"], counts["Add"]) == (0, 0, 2)


@pytest.mark.parametrize("parts", MERGED.values(), ids=MERGED)
def test_a_merged_projection_is_scaled_in_the_columns_of_the_queries(parts):
    assert not folded(scores=SCALED["split"], extra=ONE_MATRIX, **parts).counts["Mul"]


def test_columns_that_the_values_share_are_not_scaled():
    parts = {name: text.replace("i2", "i0") for name, text in MERGED["stacked"].items()}
    parts["heads"] = parts["heads"].replace("v = Gather(t, i0)", "v = Gather(t, back)")
    result = folded(scores=SCALED["split"], extra=ONE_MATRIX | {"back": -3}, **parts)
    assert result.counts["Mul"] == 1


def test_keys_that_go_to_a_cache_keep_their_bias_and_scale():
    result = folded(scores=SCALED["split"], outputs="float[?, ?, ?] y, float[?, ?, ?, ?] k")
    assert not result.counts["Mul"]
    assert not result.applied["attention.drop-key-bias"]


def test_a_scale_after_the_mask_stays():
    result = folded(scores=masked("three").replace("s = Add", "a = Add") + " s = Mul(a, half)")
    assert result.counts["Mul"] == 1


@pytest.mark.parametrize(
    ("scores", "dropped"),
    [
        (masked("lowest"), 1),
        (masked("never"), 1),
        (f"{REAL} raw = MatMul(q, k)  s = Where(real, raw, lowest)", 1),
        # The scores of the all-masked row would be rounded differently.
        (masked("mild"), 0),
        # These do not move with a shift of the scores.
        (f"{REAL} raw = MatMul(q, k)  s = Where(real, raw, three)", 0),
        ("raw = MatMul(q, k)  s = Tanh(raw)", 0),
        # As with rotary positions, each key has the bias in its own measure.
        ("w = Reshape(mask, spread)  m = Cast<to=1>(w)  km = Mul(k, m)  s = MatMul(q, km)", 0),
    ],
)
def test_the_key_bias_goes_only_where_the_softmax_cancels_it(scores, dropped):
    result = folded(feeds(hidden_row="mild" not in scores), scores=scores)
    assert result.applied["attention.drop-key-bias"] == dropped


def test_biases_stay_where_the_softmax_runs_over_the_features():
    heads = PARTS["heads"].replace("[0, 2, 3, 1]", "[keys]").replace("[0, 2, 1, 3]", "[0, 2, 3, 1]")
    mix = PARTS["mix"].replace("[0, 2, 1, 3]", "[0, 3, 1, 2]")
    result = folded(heads=heads.replace("[keys]", "[0, 2, 1, 3]"), mix=mix)
    assert result.counts["Add"] == 4


def test_the_value_bias_stays_where_a_guard_can_clear_the_weights():
    result = folded(scores=masked("never"), weights=GUARDED)
    assert not result.applied["attention.move-value-bias"]
