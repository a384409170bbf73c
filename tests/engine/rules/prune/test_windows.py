import numpy as np
import pytest

from tests.engine.rules.fold.cases import graph
from tests.engine.support import rewritten, weight

WEIGHTS = {"w": weight(2, 2, 3), "v": weight(2, 2, 3, seed=1), "p": weight(2, 2, 1)}


def pruned(body, inputs="float[N,2,90] x", result="float[?,?,?]"):
    return rewritten(graph(body, inputs, result, **WEIGHTS), passes=["prune"])


@pytest.mark.parametrize("seed", range(40))
def test_a_stack_reads_only_its_window(seed):
    rng = np.random.default_rng(seed)

    def layer(source, weights):
        stride, dilation, before, after = rng.integers([1, 1, 0, 0], 3)
        slide = f"strides = [{stride}], pads = [{before}, {after}]"
        counted = f"count_include_pad = {seed % 2}"
        return rng.choice(
            [
                f"Conv<{slide}, dilations = [{dilation}]>({source}, {weights})",
                f"MaxPool<{slide}, kernel_shape = [3]>({source})",
                f"AveragePool<{slide}, kernel_shape = [3], {counted}>({source})",
            ]
        )

    ends = rng.choice(["[0], [3]", "[5], [9]", "[-4], end", "[-1], end"])
    selection = f"Slice(c, {ends}, [2], [{rng.integers(1, 4)}])"
    result = pruned(f"a = {layer('x', 'w')}; b = Tanh(a); c = {layer('b', 'v')}; y = {selection}")
    assert (result.ops[0], result.counts["Slice"]) == ("Slice", 1)


def test_one_position_is_gathered():
    result = pruned("c = Conv(x, w); y = Gather<axis = 2>(c, first)", result="float[?,?]")
    assert result.ops == ["Slice", "Conv", "Squeeze"]


@pytest.mark.parametrize(
    "reader", ["Conv<strides = [3]>(b, p)", "MaxPool<strides = [2], kernel_shape = [1]>(b)"]
)
def test_a_stride_moves_into_the_convolution_before(reader):
    result = pruned(f"a = Conv<pads = [1, 1]>(x, w); b = Mul(a, a); y = {reader}", "float[N,2,S] x")
    assert result.applied["prune.strided-reader"] == 1


def test_two_class_tokens_are_pruned_together():
    body = "a = Tanh(x); s = Gather<axis = 2>(a, [0]); t = Gather<axis = 2>(a, [-1]); y = Sub(s, t)"
    assert pruned(body, "float[N,2,S] x").ops[:2] == ["Gather", "Tanh"]


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(
            "a = Conv(x, w); b = Slice(a, [0], [1], [2]); y = Add(a, b)", id="all is read"
        ),
        pytest.param("a = Conv<pads = [4, 0]>(x, w); y = Slice(a, [0], [1], [2])", id="no input"),
        pytest.param("a = Conv(x, w); y = Conv<strides = [2]>(a, v)", id="the windows overlap"),
        pytest.param(
            "a = Tanh(x); s = Gather<axis = 2>(a, [0]); t = Gather(a, [0]); y = Sub(s, t)",
            id="two axes",
        ),
    ],
)
def test_a_look_alike_is_left_alone(body):
    assert not any(rule.startswith("prune") for rule in pruned(body).applied)
