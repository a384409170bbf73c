import numpy as np
import onnx
import pytest

from foldry.graph.parameters import Window
from foldry.rules.conv.winograd_tiles import promising_tiles
from tests.engine.support import parse, rewritten, run, weight

RULE = "conv.winograd-2d"
SAME = "pads=[1,1,1,1]"


def layer(size="1,128,16,16", attributes=SAME, kernel=(3, 3), opset=17, filters=None, bias=", b"):
    inputs = int(size.split(",")[1])
    return parse(
        f"g (float[{size}] x) => (float[?,?,?,?] y) {{ y = Conv<{attributes}>(x, w{bias}) }}",
        opset,
        w=weight(144, inputs, *kernel) if filters is None else filters,
        b=weight(144),
    )


def image(*shape):
    return {"x": weight(*shape)}


def offered(result, inputs, kernel=3):
    window = Window(kernel, 1, 1, 0, 0)
    return [str(tile) for tile in promising_tiles(result, inputs, [window, window])]


@pytest.mark.parametrize("opset", [7, 11, 13, 21])
@pytest.mark.parametrize("variant", ["7x1", "4x4"])
def test_tiles_give_the_same_result(variant, opset):
    after = rewritten(layer("1,128,28,28", opset=opset), variant=variant)
    assert after.applied[RULE] == 1
    assert "Slice" not in after.ops


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("variant", ["7x1", "4x4"])
def test_dynamic_sizes_stay_dynamic(variant, opset):
    sizes = [(1, 1, 1), (2, 7, 4), (1, 8, 13), (3, 15, 2), (0, 5, 5)]
    feeds = [image(batch, 128, height, width) for batch, height, width in sizes]
    assert rewritten(layer("N,128,H,W", opset=opset), feeds, variant).applied[RULE] == 1


@pytest.mark.parametrize("opset", [7, 11, 18])
@pytest.mark.parametrize(("size", "variant"), [(10, "3x3-gathered"), (14, "4x4-gathered")])
def test_small_images_are_gathered_at_any_batch(size, variant, opset):
    model = layer(f"N,128,{size},{size}", opset=opset)
    feeds = [image(batch, 128, size, size) for batch in (0, 1, 3)]
    assert rewritten(model, feeds, variant).ops.count("Conv") == 1


@pytest.mark.parametrize("seed", range(24))
def test_any_kernel_padding_and_size(seed):
    rng = np.random.default_rng(seed)
    kernel, pads = rng.integers(2, 6, 2).tolist(), rng.integers(0, 4, 4).tolist()
    height, width = rng.integers(36, 44, 2) if seed < 12 else rng.integers(17, 21, 2)
    stride, dilation = rng.integers(1, 3, 2) if seed < 6 else (1, 1)
    attributes = f"pads={pads}, strides=[1,{stride}], dilations=[1,{dilation}]"
    model = layer(f"1,128,{height},{width}", attributes, kernel, bias=", b" * (seed % 3 > 0))
    feeds = [image(1, 128, height, width)]
    windows = [Window(kernel[0], 1, 1, 0, 0), Window(kernel[1], stride, dilation, 0, 0)]
    tiles = promising_tiles(run(model, feeds[0])[0].shape, 128, windows)
    assert tiles
    for tile in tiles:
        assert rewritten(model, feeds, str(tile)).applied[RULE] == 1


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_automatic_padding(mode):
    model = layer("N,128,H,W", f'auto_pad="{mode}"', kernel=(2, 2))
    assert rewritten(model, [image(1, 128, 9, 11)], "8x1").applied[RULE] == 1


def test_the_file_keeps_the_original_weights():
    model = layer("1,128,28,28")
    assert rewritten(model, variant="4x4").model.ByteSize() < 1.2 * model.ByteSize()


@pytest.mark.parametrize("variant", ["7x1", "4x4-gathered"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_keep_their_places(variant, special):
    feeds = image(2, 128, 16, 16)
    feeds["x"][0, 0, 5, 5] = special
    side = 16 if "gathered" in variant else 28
    feeds["x"] = np.pad(feeds["x"], [(0, 0), (0, 0), (0, side - 16), (0, side - 16)])
    assert rewritten(layer(f"2,128,{side},{side}"), [feeds], variant).applied[RULE] == 1


def test_a_classifier_needs_no_branch_because_one_nan_reaches_all_its_outputs():
    model = layer("1,128,28,28")
    model.graph.node[-1].output[0] = "features"
    name = model.graph.output[0].name
    model.graph.node.append(onnx.helper.make_node("GlobalAveragePool", ["features"], [name]))
    for dim in model.graph.output[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = 1
    feeds = image(1, 128, 28, 28)
    feeds["x"][0, 0, 9, 9] = np.nan
    after = rewritten(model, [feeds], "7x1")
    assert (after.applied[RULE], after.counts["If"]) == (1, 0)


def test_nothing_changes_without_timing():
    assert rewritten(layer()).ops == ["Conv"]


@pytest.mark.parametrize(
    "attributes",
    [
        "strides=[2,2]",  # Neighbouring outputs share too few inputs.
        "dilations=[2,2]",  # Neighbouring outputs share none.
        'auto_pad="SAME_UPPER", strides=[1,2]',  # The padding depends on the width.
    ],
)
def test_other_windows_are_left_alone(attributes):
    model = layer("N,128,H,W", attributes)
    assert rewritten(model, [image(1, 128, 9, 9)], "7x1").ops == ["Conv"]


def test_an_infinite_weight_is_left_alone():
    # Its transform would subtract infinities, and give NaN where the original gives infinity.
    filters = weight(144, 128, 3, 3)
    filters[0, 0, 1, 1] = np.inf
    after = rewritten(layer("1,128,28,28", filters=filters), variant="7x1")
    assert "not finite" in after.reasons(RULE)


def test_tiles_are_offered_only_where_they_can_pay():
    assert offered((1, 256, 56, 56), 256) == ["7x1", "4x4"]
    assert offered((1, 512, 7, 7), 512) == ["4x1", "2x2-gathered"]
    assert offered((1, 64, 56, 56), 64) == ["7x1"]
    assert offered((1, 64, 224, 224), 3) == []  # The transforms would cost more than the products.
    assert offered((1, 1024, 2, 2), 1024) == []  # Fetching the weights takes most of the time.
    assert offered((1, 64, 64, 64), 64, kernel=9) == []  # Too many products to be accurate.
