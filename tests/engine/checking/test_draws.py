from tests.engine.support import parse

HEAD = "g (float[n, 4] x) => (float[n, 4] y)"
TWO_DRAWS = HEAD + "{ a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b) }"


def test_both_models_draw_the_same_numbers_in_any_order(mismatch):
    swapped = "{ b = RandomNormalLike(x)  a = RandomNormalLike(x)  n = Neg(b)  y = Add(a, n) }"
    assert mismatch(parse(TWO_DRAWS), parse(HEAD + swapped)) is None


def test_merging_two_draws_is_caught(mismatch):
    assert mismatch(parse(TWO_DRAWS), parse(HEAD + "{ a = RandomNormalLike(x)  y = Sub(a, a) }"))


def test_dropout_in_training(mismatch):
    original = parse(HEAD + "{ y = Dropout(x, half, on) }", half=0.5, on=True)
    assert mismatch(original, original) is None
    assert mismatch(original, parse(HEAD + "{ y = Identity(x) }"))


def test_draws_in_a_function_that_only_the_candidate_inlines(mismatch):
    original = f"""<ir_version: 10, opset_import: ["" : 17, "local" : 1]>
    {HEAD} {{ a = local.Noise(x)  b = local.Noise(x)  y = Sub(a, b) }}
    <domain: "local", opset_import: ["" : 17]>
    Noise (like) => (drawn) {{ drawn = RandomNormalLike(like) }}"""
    inlined = HEAD + "{ p = RandomNormalLike(x)  q = RandomNormalLike(x)  y = Sub(p, q) }"
    assert mismatch(parse(original), parse(inlined)) is None
