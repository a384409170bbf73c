import numpy as np
import pytest

from tests.engine.support import parse, rewritten, weight


def convolved(outputs, kernel, attributes, opset=17):
    given, result = ("".join(f",{name}{axis}" for axis in range(len(kernel))) for name in "LM")
    body = f"y = Conv<{attributes}>(x, w, b)"
    text = f"g (float[N,16{given}] x) => (float[N,C{result}] y) {{ {body} }}"
    feeds = [{"x": weight(n, 16, *[length] * len(kernel))} for n, length in ((1, 7), (2, 12))]
    feeds[1]["x"].flat[30] = np.inf
    model = parse(text, opset, w=weight(outputs, 16, *kernel), b=weight(outputs))
    return rewritten(model, feeds, variant="taps")


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize(
    ("outputs", "kernel", "attributes"),
    [
        (1, [7], "pads=[3,3]"),
        (2, [3], "pads=[0,5], dilations=[3]"),
        (3, [3, 2], "pads=[1,0,2,1], dilations=[1,2]"),
        (1, [2, 2], 'auto_pad="VALID"'),
    ],
)
def test_taps_become_channels(outputs, kernel, attributes, opset):
    result = convolved(outputs, kernel, attributes, opset)
    assert result.ops == ["Conv", *["Slice"] * np.prod(kernel), "Sum"]


@pytest.mark.parametrize(
    ("outputs", "attributes"),
    [
        (1, "strides=[2]"),  # Half of the partial sums would be thrown away.
        (16, "pads=[1,1]"),  # The outputs fill the vectors as it is.
    ],
)
def test_others_are_left_alone(outputs, attributes):
    assert convolved(outputs, [3], attributes).ops == ["Conv"]
