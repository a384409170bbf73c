import numpy as np
import onnx
import pytest

from tests.engine.support import parse, rewritten, run, weight

WIDTH, VOCABULARY = 8, 20
LOWEST = np.finfo(np.float32).min
KEYS = "wide = Unsqueeze(mask, two_axes)  real = Cast<to=9>(wide)"
ADDED = "s{i} = Add(raw{i}, bias)  p{i} = Softmax<axis=3>(s{i})"
GUARDED = """
    s{i} = Add(raw{i}, bias)  soft{i} = Softmax<axis=3>(s{i})
    nan{i} = IsNaN(soft{i})  p{i} = Where(nan{i}, zero, soft{i})
"""
SQUARE = """
    size = Shape<start=1>(mask)  side = Concat<axis=0>(size, size)
    full = ConstantOfShape<value=float[1] {1}>(side)  lower = Trilu<upper=0>(full)
"""
MASKINGS = {
    "ten thousand": (f"{KEYS} bias = Where(real, zero, mild)", ADDED),
    "lowest float": (f"{KEYS} bias = Where(real, zero, lowest)", ADDED),
    "infinity": (f"{KEYS} bias = Where(real, zero, never)", ADDED),
    "guarded infinity": (f"{KEYS} bias = Where(real, zero, never)", GUARDED),
    "filled": (KEYS, "s{i} = Where(real, raw{i}, lowest)  p{i} = Softmax<axis=3>(s{i})"),
    "causal": (
        f"{KEYS} {SQUARE} past = Cast<to=9>(lower) both = And(real, past)"
        " bias = Where(both, zero, lowest)",
        ADDED,
    ),
    "relative positions": (
        f"{KEYS} {SQUARE} near = Mul(lower, slopes) gone = Where(real, zero, lowest)"
        " bias = Add(near, gone)",
        ADDED,
    ),
}
TOKENS = "tall = Unsqueeze(mask, last_axis)  flags = Cast<to=9>(tall)  share = Cast<to=1>(tall)"
HEADS = {
    "first token": "y = Gather<axis=1>(h2, first)",
    "last token": "end = Slice(h2, last_axis, far, token_axis)  y = Squeeze(end, token_axis)",
    "mean": f"{TOKENS} kept = Mul(h2, share)  y = ReduceSum<keepdims=0>(kept, token_axis)",
    "maximum": f"""{TOKENS} kept = Where(flags, h2, lowest)
        y = ReduceMax<axes=[1], keepdims=0>(kept)""",
    "maximum by bias": f"""{TOKENS} sunk = Where(flags, zero, mild)  kept = Add(h2, sunk)
        y = ReduceMax<axes=[1], keepdims=0>(kept)""",
    "mean by product": """flat = Unsqueeze(mask, token_axis)  share = Cast<to=1>(flat)
        total = MatMul(share, h2)  y = Squeeze(total, token_axis)""",
    "each row's own token": """lengths = ReduceSum(mask, token_axis)  at = Sub(lengths, token_axis)
        y = GatherND<batch_dims=1>(h2, at)""",
}
LAYER = """
    q{i} = MatMul(h{j}, wq{i})  k{i} = MatMul(h{j}, wk{i})  v{i} = MatMul(h{j}, wv{i})
    qs{i} = Reshape(q{i}, split)  ks{i} = Reshape(k{i}, split)  vs{i} = Reshape(v{i}, split)
    qt{i} = Transpose<perm=[0,2,1,3]>(qs{i})  kt{i} = Transpose<perm=[0,2,3,1]>(ks{i})
    vt{i} = Transpose<perm=[0,2,1,3]>(vs{i})  raw{i} = MatMul(qt{i}, kt{i})
    %s
    c{i} = MatMul(p{i}, vt{i})  ct{i} = Transpose<perm=[0,2,1,3]>(c{i})  m{i} = Reshape(ct{i}, join)
    o{i} = MatMul(m{i}, wo{i})  r{i} = Add(o{i}, h{j})  h{i} = LayerNormalization(r{i}, gain)
"""
MASKS = {
    "right": [[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [1, 0, 0, 0, 0]],
    "full": [[1, 1, 1], [1, 1, 1]],
    "left": [[0, 0, 1, 1], [0, 1, 1, 1]],
    "holes": [[1, 0, 1, 0, 1, 0], [1, 1, 0, 0, 1, 1]],
    "one row": [[1, 1, 0]],
    "one token": [[1], [1]],
    "a row of zeros": [[1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0]],
    # Rows this long are taken one by one, and the short ones above all together.
    "long": [[1] * 150, [1] * 30 + [0] * 120, [0] * 140 + [1] * 10, [1, 0, 0] * 50],
    "long, with a row of zeros": [[0] * 150, [1] * 30 + [0] * 120, [0, 1] + [0] * 148],
    "other numbers": [[1, 2, 0, -1, 0], [1, 1, 0, 0, 0]],
}


def encoder(masking, head, output="float[B,8] y", sizes="B,T"):
    prelude, scores = masking
    layers = "".join((LAYER % scores).format(i=i, j=i - 1) for i in (1, 2))
    names = [f"w{part}{i}" for part in "qkvo" for i in (1, 2)]
    return parse(
        f"""encoder (int64[{sizes}] ids, int64[{sizes}] mask) => ({output}) {{
            words = Gather(table, ids)  length = Shape<start=1>(ids)
            place = Slice(places, origin, length)  h0 = Add(words, place)
            {prelude} {layers} {head}
        }}""",
        table=weight(VOCABULARY, WIDTH),
        places=weight(150, WIDTH),
        gain=weight(WIDTH),
        slopes=weight(2, 1, 1),
        **{name: weight(WIDTH, WIDTH, seed=seed) / 4 for seed, name in enumerate(names)},
        zero=0.0,
        mild=-1e4,
        faint=-3.0,
        lowest=LOWEST,
        never=-np.inf,
        first=0,
        origin=[0],
        token_axis=[1],
        last_axis=[-1],
        far=[2**40],
        two_axes=[1, 2],
        split=[0, 0, 2, 4],
        join=[0, 0, 8],
    )


def batch(mask):
    mask = np.array(mask, np.int64)
    return {"ids": np.random.default_rng(0).integers(0, VOCABULARY, mask.shape), "mask": mask}


EVERY_MASK = [batch(mask) for mask in MASKS.values()]
# Adding 10000 rounds the scores to three decimals, which turns on their last digit.
BUT_ALL_MASKED = [batch(mask) for name, mask in MASKS.items() if "a row of zeros" not in name]


def packed_tokens(model, feeds):
    """How many tokens the rewritten model computes."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    [search] = (node for node in model.graph.node if node.op_type == "NonZero")
    probe.graph.output.add().name = search.output[0]
    return run(probe, feeds)[-1].size


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("head", ["first token", "mean"])
def test_every_way_of_masking_is_right_for_every_mask(masking, head):
    feeds = BUT_ALL_MASKED if masking == "ten thousand" else EVERY_MASK
    result = rewritten(encoder(MASKINGS[masking], HEADS[head]), feeds)
    assert result.applied["padding.skip"] == 1
    assert packed_tokens(result.model, batch(MASKS["right"])) == 8


@pytest.mark.parametrize("head", HEADS)
def test_every_head_is_right_for_every_mask(head):
    feeds = BUT_ALL_MASKED if head == "maximum by bias" else EVERY_MASK
    result = rewritten(encoder(MASKINGS["lowest float"], HEADS[head]), feeds)
    assert packed_tokens(result.model, batch(MASKS["right"])) == (10 if head == "last token" else 8)


def test_for_a_gpu_tokens_are_packed_only_by_a_measured_choice():
    model = encoder(MASKINGS["lowest float"], HEADS["mean"])
    assert not rewritten(model, [], device="cuda").applied["padding.skip"]
    assert rewritten(model, EVERY_MASK, variant="packed", device="cuda").applied["padding.skip"]


def test_a_masked_first_token_and_a_row_of_zeros_are_computed():
    result = rewritten(encoder(MASKINGS["lowest float"], HEADS["first token"]), EVERY_MASK)
    assert packed_tokens(result.model, batch(MASKS["left"])) == 5 + 2
    assert packed_tokens(result.model, batch(MASKS["a row of zeros"])) == 2 + 4 + 3


@pytest.mark.parametrize(
    ("mask", "by_rows"), [("long", True), ("right", False), ("one row", False)]
)
def test_only_long_rows_are_taken_one_by_one(mask, by_rows):
    model = rewritten(encoder(MASKINGS["filled"], HEADS["mean"]), []).model
    [condition] = {node.input[0] for node in model.graph.node if node.op_type == "If"}
    model.graph.output.add().name = condition
    assert run(model, batch(MASKS[mask]))[-1] == by_rows


def test_before_opset_13_attention_is_spread_over_the_grid():
    model = encoder(MASKINGS["filled"], HEADS["mean"])
    for node in model.graph.node:
        if node.op_type == "LayerNormalization":
            node.op_type = "Mul"
    result = rewritten(model, EVERY_MASK, opset=11)
    assert (result.applied["padding.skip"], result.counts["Loop"]) == (1, 0)


def test_random_masks():
    rng = np.random.default_rng(0)
    feeds = [batch(rng.random(rng.integers(1, 7, 2)) < rng.random()) for _ in range(40)]
    assert (
        rewritten(encoder(MASKINGS["guarded infinity"], HEADS["mean"]), feeds).counts["Loop"] == 2
    )


def test_a_batch_of_no_rows():
    rewritten(encoder(MASKINGS["lowest float"], HEADS["mean"]), [batch(np.zeros((0, 3)))])


@pytest.mark.parametrize("rows", [1, 2, 8])
def test_static_shapes_even_where_sizes_coincide(rows):
    model = encoder(MASKINGS["filled"], HEADS["mean"], f"float[{rows},8] y", f"{rows},8")
    mask = np.arange(8) <= np.arange(rows)[:, None] + 2
    assert rewritten(model, [batch(mask), batch(~mask)]).applied["padding.skip"] == 1


def test_a_mask_too_faint_to_hide_a_token_drops_none():
    result = rewritten(
        encoder((f"{KEYS} bias = Where(real, zero, faint)", ADDED), HEADS["mean"]), EVERY_MASK
    )
    assert packed_tokens(result.model, batch(MASKS["right"])) == 15


def test_an_output_that_shows_the_padding_keeps_it():
    model = encoder(MASKINGS["lowest float"], "y = Identity(h2)", "float[B,T,8] y")
    result = rewritten(model, EVERY_MASK)
    assert not result.applied["padding.skip"]
    assert "--ignore-padding" in result.reasons("padding")


def test_a_mean_that_ignores_the_mask_reads_the_padding():
    head = "y = ReduceMean<axes=[1], keepdims=0>(h2)"
    result = rewritten(encoder(MASKINGS["lowest float"], head), EVERY_MASK)
    assert "can reach an output" in result.reasons("padding")


def test_a_token_that_the_layers_themselves_pick_needs_them_all():
    head = f"""{TOKENS} kept = Mul(h2, share)  score = ReduceSum<keepdims=0>(kept, last_axis)
        at = ArgMin<axis=1>(score)  y = GatherND<batch_dims=1>(h2, at)"""
    assert not rewritten(encoder(MASKINGS["filled"], head), EVERY_MASK).applied["padding.skip"]


def test_attention_weights_as_an_output_keep_their_layer_whole():
    model = encoder(MASKINGS["filled"], HEADS["mean"], "float[B,8] y, float[B,2,T,T] p1")
    assert rewritten(model, EVERY_MASK).counts["Loop"] == 1
