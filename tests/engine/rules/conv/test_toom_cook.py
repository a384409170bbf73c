import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight

INPUTS, OUTPUTS = 192, 224


def convolved(taps, attributes, rows=(), opset=17, lengths=(41, 42, 43, 44), length="L"):
    extra = "".join(f"{count}," for count in rows)
    body = f"y = Conv<{attributes}>(x, w, b)"
    text = f"g (float[N,{INPUTS},{extra}{length}] x) => (float[N,C,{extra}M] y) {{ {body} }}"
    weights = weight(OUTPUTS, INPUTS, *[1] * len(rows), taps) / 30
    feeds = [{"x": weight(1 + n % 2, INPUTS, *rows, n)} for n in lengths]
    return rewritten(parse(text, opset, w=weights, b=weight(OUTPUTS)), feeds, variant="tiles")


@pytest.mark.parametrize("taps", [4, 5, 7, 8])
@pytest.mark.parametrize("dilation", [1, 3, 5])
def test_filters_of_any_length_on_any_remainder_of_a_tile(taps, dilation):
    before, after = np.random.default_rng([taps, dilation]).integers(0, 9, 2)
    result = convolved(taps, f"pads=[{before},{after}], dilations=[{dilation}]")
    assert result.applied["conv.winograd-1d"] == 1


@pytest.mark.parametrize("dilation", [1, 3])
def test_sequences_shorter_than_a_tile(dilation):
    attributes = f"pads=[{2 * dilation},{2 * dilation}], dilations=[{dilation}]"
    assert convolved(5, attributes, lengths=(1, 2, 3)).applied["conv.winograd-1d"] == 1


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_nan_and_infinity_keep_their_places(special):
    text = f"g (float[1,{INPUTS},L] x) => (float[1,C,M] y) {{ y = Conv(x, w) }}"
    signal = weight(1, INPUTS, 30)
    signal[0, 3, 11] = special
    result = rewritten(parse(text, w=weight(OUTPUTS, INPUTS, 5) / 30), [{"x": signal}], "tiles")
    assert result.applied["conv.winograd-1d"] == 1


def test_each_row_of_an_image():
    assert convolved(7, "pads=[0,3,0,3]", rows=[3]).applied["conv.winograd-1d"] == 1


def test_a_fixed_length_at_an_old_opset():
    result = convolved(5, "pads=[2,2]", opset=9, lengths=[10], length="10")
    assert result.applied["conv.winograd-1d"] == 1


@pytest.mark.parametrize(
    "attributes",
    [
        "strides=[2]",  # Neighbouring outputs share too few inputs.
        "dilations=[2]",  # Tiles that start four apart would never reach the odd positions.
    ],
)
def test_other_windows_are_left_alone(attributes):
    assert convolved(5, attributes).ops == ["Conv"]
