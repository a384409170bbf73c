import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight


def transposed(weights, opset=17, bias=True, **attributes):
    axes = range(weights.ndim - 2)
    given, result = ("".join(f",{name}{axis}" for axis in axes) for name in "LM")
    listed = ", ".join(f"{name}={value}" for name, value in attributes.items())
    call = f"ConvTranspose<{listed}>(x, w{', b' * bias})"
    text = f"g (float[N,4{given}] x) => (float[N,C{result}] y) {{ y = {call} }}"
    model = parse(text, opset, w=weights, b=weight(weights.shape[1] * attributes.get("group", 1)))
    feeds = [{"x": weight(n, 4, *[length + a for a in axes])} for n, length in ((1, 6), (2, 9))]
    feeds[1]["x"].flat[20] = np.inf
    return rewritten(model, feeds, variant="phases")


@pytest.mark.parametrize("seed", range(24))
def test_any_window_whose_stride_divides_its_kernel(seed):
    rng = np.random.default_rng(seed)
    strides = rng.integers(1, 4, seed % 3 + 1)
    kernel = strides * rng.integers(1, 4, len(strides))
    before, after = rng.integers(0, strides * 2 + 1, (2, len(strides)))
    result = transposed(
        weight(4, 3, *kernel),
        opset=int(rng.choice([11, 14, 18])),
        bias=seed % 2,
        strides=strides.tolist(),
        pads=[*before.tolist(), *after.tolist()],
        output_padding=rng.integers(0, np.minimum(after + 1, strides)).tolist(),
        group=int(rng.choice([1, 2, 4])),
    )
    assert result.counts["Conv"] == 1
    assert "ConvTranspose" not in result.ops


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        # Filling up the short phases with zeros would turn an infinity into NaN.
        ({"strides": [3]}, "unequal"),
        ({"strides": [2], "dilations": [2]}, "unequal"),
        # The last position would hold the bias alone, and no phase computes it.
        ({"strides": [2], "output_padding": [1]}, "output_padding"),
        ({"strides": [2], "auto_pad": '"SAME_UPPER"'}, "its own padding"),
    ],
)
def test_other_windows_are_left_alone(attributes, reason):
    result = transposed(weight(4, 3, 4), **attributes)
    assert result.ops == ["ConvTranspose"]
    assert reason in result.reasons("conv.polyphase")


def test_infinite_weights_must_not_meet_padding():
    assert transposed(np.full((4, 1, 4), np.inf), strides=[2]).ops == ["ConvTranspose"]
