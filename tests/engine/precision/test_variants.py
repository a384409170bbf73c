"""Each variant by itself, with no search to catch a fault."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from foldry.precision.grids import round_weights
from foldry.precision.layer import HALF
from foldry.precision.products import RECIPES
from tests.engine.precision.nets import as_proto, error, lowering_of, matrix, run, samples
from tests.engine.support import parse, weight

WEIGHTS = {
    "w": matrix(64, 48),
    "v": matrix(64, 48, 1),
    "t": matrix(48, 64),
    "b": weight(48),
    "gain": 1 + weight(64) / 8,
    "shift": weight(64, seed=1),
}
PRODUCTS = [
    "p = MatMul (x, w) y = Add (b, p)",
    "y = Gemm <transB = 1, alpha = 0.5, beta = 3.0> (x, t, b)",
    "p = Gemm <beta = 0.0> (x, w) y = Add (p, b)",
    "p = MatMul (x, w) q = MatMul (x, v) y = Sub (p, q)",
    "h = LayerNormalization (x, gain, shift) p = MatMul (h, w) q = MatMul (h, v) y = Add (p, q)",
    # The norm has another reader, so it must keep its own scale.
    "h = LayerNormalization (x, gain) p = MatMul (h, w) m = ReduceMax (h) y = Add (p, m)",
]
KERNELS = {
    "k": weight(8, 8, 3, 3) / 8,
    "half": weight(8, 4, 3, 3) / 6,
    "deep": weight(8, 1, 3, 3) / 3,
    "dead": weight(8, 8, 1, 1) * np.float32([1e-12, *[0.3] * 7]).reshape(8, 1, 1, 1),
    "b": weight(8),
    "low": 0.0,
    "high": 2.0,
}
CONVOLUTIONS = [
    "y = Conv <strides = [2, 1], pads = [1, 0, 1, 2]> (x, k, b)",
    "c = Conv <group = 2, dilations = [2, 2]> (x, half) y = Relu (c)",
    "c = Conv <group = 8> (x, deep, b) r = Clip (c, low, high) y = Conv (r, k)",
    "c = Conv (x, dead, b) r = Relu (c) d = Conv (r, dead) s = Add (d, r) y = Conv (s, k)",
]


def assert_close_when_lowered(model, dims, variant, folder):
    lowering, unseen = lowering_of(model, samples(*dims), folder), samples(*dims, first=8, count=2)
    lowered, log = lowering.build(dict.fromkeys(lowering.layers, variant))
    expected, bound = run(model, unseen), 0.003 if variant == HALF else 0.04
    assert len(log.applied) == len(lowering.layers) > 0
    assert error(expected, run(lowering.model, unseen)) < 1e-5
    for optimized in (False, True):
        assert 1e-6 < error(expected, run(lowered, unseen, optimized)) < bound
    return lowered


@pytest.mark.parametrize("variant", [*RECIPES, HALF])
@pytest.mark.parametrize("body", PRODUCTS)
def test_products(body, variant, tmp_path):
    model = parse(f"g (float[n, 64] x) => (float[n, 48] y) {{ {body} }}", **WEIGHTS)
    lowered = assert_close_when_lowered(model, (16, 64), variant, tmp_path)

    zeros = [{"x": np.zeros((rows, 64), np.float32)} for rows in (0, 2)]
    for a, b in zip(run(model, zeros), run(lowered, zeros), strict=True):
        np.testing.assert_allclose(a, b, atol=0.1)


@pytest.mark.parametrize("variant", ["int8", "int8, static", HALF])
@pytest.mark.parametrize("body", CONVOLUTIONS)
def test_convolutions(body, variant, tmp_path):
    model = parse(f"g (float[1, 8, 12, 12] x) => (float[1, 8, ?, ?] y) {{ {body} }}", **KERNELS)
    assert_close_when_lowered(model, (1, 8, 12, 12), variant, tmp_path)


@pytest.mark.parametrize("seed", range(30))
def test_any_window_of_a_convolution_at_any_size(seed, tmp_path):
    random = np.random.default_rng(seed)
    kernel, strides, dilations = random.integers(1, 4, (3, 1 + seed % 3)).tolist()
    window = f"pads = {random.integers(0, 3, 2 * len(kernel)).tolist()}, dilations = {dilations}"
    if seed % 2:
        window = f'auto_pad = "{random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}"'
        strides = strides if seed % 4 == 1 else [1] * len(kernel)
    free = ", ?" * len(kernel)
    text = f"""g (float[n, 4{free}] x) => (float[n, 5{free}] y) {{
        y = Conv <strides = {strides}, {window}> (x, k, b)
    }}"""
    model = parse(text, k=weight(5, 4, *kernel), b=weight(5))
    lowered = assert_close_when_lowered(model, (2, 4, *[9] * len(kernel)), "int8", tmp_path)

    other = samples(1, 4, *random.integers(7, 13, len(kernel)), count=1)
    assert error(run(model, other), run(lowered, other)) < 0.04


def test_a_loud_channel_that_no_convolution_makes_is_smoothed(tmp_path):
    loud = np.float32([300, *[1] * 7]).reshape(1, 8, 1, 1)
    text = "g (float[1, 8, 9, 9] x) => (float[1, 8, 9, 9] y)"
    body = " { h = Mul (x, loud) y = Conv <pads = [1, 1, 1, 1]> (h, k, b) }"
    model = parse(text + body, loud=loud, k=KERNELS["k"] / loud, b=KERNELS["b"])
    assert_close_when_lowered(model, (1, 8, 9, 9), "int8, smoothed", tmp_path)

    feeds = samples(1, 8, 9, 9)
    lowering = lowering_of(model, feeds, tmp_path)
    assert error(run(model, feeds), run(lowering.build({"y": "int8"})[0], feeds)) > 0.2


def test_channels_are_evened_out_only_where_nothing_else_reads_them(tmp_path):
    loud = np.float32([300, *[1] * 7]).reshape(8, 1, 1, 1)
    weights = {"k": KERNELS["k"] * loud, "back": KERNELS["k"] / loud.reshape(1, 8, 1, 1)}
    body = "c = Conv (x, k) r = Relu (c) y = Conv (r, back)"
    closed = parse(f"g (float[1, 8, 9, 9] x) => (float[1, 8, 5, 5] y) {{ {body} }}", **weights)
    assert_close_when_lowered(closed, (1, 8, 9, 9), "int8, static", tmp_path)

    text = f"g (float[1, 8, 9, 9] x) => (float[1, 8, 5, 5] y, float[1, 8, 7, 7] r) {{ {body} }}"
    exposed, feeds = parse(text, **weights), samples(1, 8, 9, 9)
    assert error(run(exposed, feeds), run(lowering_of(exposed, feeds, tmp_path).model, feeds)) == 0


@pytest.mark.parametrize("column", [0, 1, 2])
def test_one_large_weight_is_left_in_float_whichever_column_it_is_in(column, tmp_path):
    weights = matrix(256, 600)
    weights[7, column] = 30
    text = "g (float[n, 256] x) => (float[n, 600] y) { y = MatMul (x, w) }"
    model, feeds = parse(text, w=weights), samples(32, 256)
    for each in feeds:
        each["x"][:, 7] /= 100
    lowering = lowering_of(model, feeds, tmp_path)
    lowered, _ = lowering.build({"y": "int8, outliers in float"})
    assert error(run(model, feeds), run(lowered, feeds)) < 0.02


def test_a_feature_that_calibration_did_not_see_is_not_clipped(tmp_path):
    def showing(feature):
        x = np.full((1, 16, 4, 4), 0.1, np.float32)
        x[0, feature] = 4
        return {"x": x}

    text = "g (float[1, 16, 4, 4] x) => (float[1, 16, 4, 4] y)"
    same = np.eye(16, dtype=np.float32)[..., None, None]
    model = parse(text + " { c = Conv (x, k) r = Relu (c) y = Conv (r, k) }", k=same)
    lowering = lowering_of(model, [showing(feature) for feature in range(4)], tmp_path)
    lowered, _ = lowering.build(dict.fromkeys(lowering.layers, "int8, static"))

    unseen = [showing(9)]
    assert error(run(model, unseen), run(lowered, unseen)) < 0.02


@pytest.mark.parametrize("seed", range(20))
def test_no_two_neighbouring_weights_can_saturate_sixteen_bits(seed):
    random = np.random.default_rng(seed)
    weights = random.standard_normal((33, 7)) + random.uniform(-3, 3)
    integers, steps = round_weights(weights, np.ones(33))
    assert 255 * np.abs(integers[1:].astype(int) + integers[:-1]).max() < 2**15
    assert 255 * np.abs(integers.astype(int)).max() < 2**15
    assert (np.abs(integers * steps - weights) <= steps * 0.5001).all()


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize(("groups", "kernel"), [(1, "k"), (2, "half")])
def test_this_processor_agrees_with_exact_integers_at_worst(groups, kernel, optimized, tmp_path):
    text = "g (float[1, 8, 6, 6] x) => (float[1, 8, 4, 4] y)"
    model = parse(f"{text} {{ y = Conv <group = {groups}> (x, k) }}", k=np.abs(KERNELS[kernel]))
    feeds = [{"x": np.ones((1, 8, 6, 6), np.float32)}]
    lowering = lowering_of(model, feeds, tmp_path)
    lowered, _ = lowering.build({"y": "int8"})
    exact = ReferenceEvaluator(as_proto(lowered)).run(None, feeds[0])
    assert error(exact, run(lowered, feeds, optimized)) < 1e-6


def test_a_layer_that_decides_a_length_is_never_lowered(tmp_path):
    body = (
        "p = MatMul (x, w) steps = Ceil (p) q = MatMul (steps, t) s = Shape (q) y = Reshape (q, s)"
    )
    model = parse(f"g (float[n, 64] x) => (float[n, 64] y) {{ {body} }}", **WEIGHTS)
    lowering = lowering_of(model, samples(4, 64), tmp_path)
    assert list(lowering.noises) == ["q"]
    assert "Ceil" in lowering.left["p"][1]
