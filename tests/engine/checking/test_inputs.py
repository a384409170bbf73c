import numpy as np
import pytest

from foldry import FoldryError, formats
from foldry.checking import timing_feeds
from foldry.checking.reference import establish
from foldry.checking.staging import Stage
from foldry_schemas.options import Options
from tests.engine.support import parse, weight

ENCODER = """g (int64[b, t] ids, int64[b, t] mask) => (float[b, t, 4] y) {
    x = Gather(table, ids)
    keep = Cast<to = 9>(mask)
    column = Unsqueeze(keep, last)
    y = Where(column, x, zero)
}"""
DECODER = """g (int64[b, new] ids, int64[b, total] mask, float[b, 2, past, 4] cache)
    => (float[b, 2, total, 4] y) {
    x = Gather(table, ids)
    one_head = Unsqueeze(x, second)
    heads = Concat<axis = 1>(one_head, one_head)
    keys = Concat<axis = 2>(cache, heads)
    keep = Cast<to = 9>(mask)
    spread = Unsqueeze(keep, around)
    y = Where(spread, keys, zero)
}"""


def encoder():
    return parse(ENCODER, table=weight(1000, 4), last=[2], zero=0.0)


@pytest.fixture
def generated(tmp_path):
    def generate(proto, **options):
        model = formats.read(proto).model
        _, cases = establish(model, [], Options(**options), Stage(model, tmp_path))
        return [case.feeds for case in cases]

    return generate


def test_token_ids_cover_the_vocabulary(generated):
    ids = np.concatenate([feeds["ids"].ravel() for feeds in generated(encoder())])
    assert (ids.min(), ids.max()) == (0, 999)
    assert len(set(ids)) > 100


def test_masks_come_in_every_pattern_and_several_sizes(generated):
    masks = [feeds["mask"] for feeds in generated(encoder())]
    rows = {"".join(map(str, row)) for mask in masks for row in mask}
    assert set("".join(rows)) == {"0", "1"}
    assert any(row.startswith("1") and row.endswith("0") for row in rows)
    assert any(row.startswith("0") and row.endswith("1") for row in rows)
    assert any("101" in row for row in rows)
    assert any(set(row) == {"0"} for row in rows)
    for axis in (0, 1):
        assert len({mask.shape[axis] for mask in masks}) >= 4


def test_a_mask_spans_the_cache_and_the_new_tokens(generated):
    model = parse(DECODER, table=weight(30, 4), second=[1], around=[1, 3], zero=0.0)
    sizes = [(f["cache"].shape[2], f["ids"].shape[1], f["mask"].shape[1]) for f in generated(model)]
    assert len(set(sizes)) >= 5
    assert all(past + new == total for past, new, total in sizes)
    assert any(past == 0 for past, _, _ in sizes)


def test_lengths_fit_their_sequences(generated):
    text = """g (float[t, b, 3] x, int32[b] lengths) => (float[1, b, 2] y) {
        all, y = RNN<hidden_size = 2>(x, w, r, "", lengths)
    }"""
    samples = generated(parse(text, w=weight(1, 2, 3), r=weight(1, 2, 2)))
    assert all(0 < f["lengths"].min() <= f["lengths"].max() <= len(f["x"]) for f in samples)
    assert any(len(set(f["lengths"])) > 1 for f in samples)


def test_weights_dictate_the_channels_of_an_image(generated):
    text = "g (float[n, c, h, w] x) => (float[n, 2, a, b] y) { y = Conv<strides = [8, 8]>(x, k) }"
    shapes = {feeds["x"].shape for feeds in generated(parse(text, k=weight(2, 3, 5, 5)))}
    assert {shape[1] for shape in shapes} == {3}
    assert any(shape[2] != shape[3] for shape in shapes)


def test_generation_repeats(generated):
    for first, second in zip(generated(encoder()), generated(encoder()), strict=True):
        np.testing.assert_equal(first, second)


def test_the_requested_shape_is_checked_and_timed(generated, tmp_path):
    shape = {"ids": [5, 77]}
    assert (5, 77) in {feeds["mask"].shape for feeds in generated(encoder(), shape=shape)}
    feeds, _ = timing_feeds(formats.read(encoder()).model, [], Options(shape=shape), tmp_path)
    assert feeds["mask"].shape == (5, 77)


@pytest.mark.parametrize(
    ("shape", "complaint"), [({"id": [1, 2]}, "inputs are 'ids', 'mask'"), ({"ids": [2]}, "rank")]
)
def test_a_shape_that_contradicts_the_model(generated, shape, complaint):
    with pytest.raises(FoldryError, match=complaint):
        generated(encoder(), shape=shape)


def test_timing_prefers_the_users_sample_and_says_when_it_has_none(tmp_path):
    model = formats.read(encoder()).model
    sample = {"ids": np.array([[4, 5]]), "mask": np.array([[1, 0]])}
    assert timing_feeds(model, [sample], Options(), tmp_path) == (sample, None)
    feeds, note = timing_feeds(model, [], Options(), tmp_path)
    assert feeds["ids"].shape == (1, 128)
    assert "generated" in note


def test_a_model_that_cannot_run_is_not_timed(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 17, "acme" : 1]>
    g (float[2] x) => (float[2] y) { y = acme.Secret(x) }"""
    feeds, note = timing_feeds(formats.read(parse(text)).model, [], Options(), tmp_path)
    assert feeds is None
    assert "Secret" in note


def test_a_loud_sample_that_overflows_is_toned_down(tmp_path):
    model = formats.read(
        parse("g (float[n, 512] x) => (float[n, 512] y) { s = Mul(x, ten)  y = Exp(s) }", ten=10.0)
    ).model
    _, cases = establish(model, [], Options(), Stage(model, tmp_path))
    assert len(cases) >= 8
    assert all(np.isfinite(result).all() for case in cases for result in case.expected.values())


def test_a_decoder_with_a_cache_is_timed_on_one_new_token(tmp_path):
    text = """g (int64[B, T] ids, float[B, 1, P, 4] past) => (float[B, 1, ?, 4] present) {
        rows = Gather(table, ids)  new = Unsqueeze(rows, heads)
        present = Concat<axis = 2>(past, new)
    }"""
    model = formats.read(parse(text, table=weight(50, 4), heads=[1])).model
    feeds, _ = timing_feeds(model, [], Options(), tmp_path)
    assert (feeds["ids"].shape, feeds["past"].shape) == ((1, 1), (1, 1, 128, 4))
