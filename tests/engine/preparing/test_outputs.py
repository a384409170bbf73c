import numpy as np
import onnx
import pytest

import foldry
from foldry import FoldryError
from tests.engine.support import parse, run, weight

MODEL = """g (float[N,S,4] x, int64[N,S] mask) => (float[A,B,4] tokens, float[A,4] pooled) {
    inner = Tanh(x)
    tokens = MatMul(inner, w)
    pooled = ReduceMax<axes = [1], keepdims = 0>(tokens)
}"""
FEEDS = {"x": weight(2, 5, 4), "mask": np.array([[1, 1, 1, 0, 0], [0, 2, 0, 1, 1]])}


def model_of(text=MODEL, opset=17):
    return parse(text, opset, w=weight(4, 4))


TOKENS, POOLED = run(model_of(), FEEDS)
MASKED = TOKENS * (FEEDS["mask"] != 0)[..., None]


def changed(model=None, feeds=FEEDS, **options):
    options = {"no_verify": True, "no_benchmark": True, **options}
    result = foldry.optimize(model or model_of(), **options)
    after = result.to_proto()
    onnx.checker.check_model(after, full_check=True)
    names = [output.name for output in after.graph.output]
    return dict(zip(names, run(after, feeds), strict=True)), result


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)


def test_outputs_come_in_the_order_asked_for():
    assert list(changed(outputs=["pooled", "tokens", "pooled"])[0]) == ["pooled", "tokens"]


def test_an_inner_tensor_is_declared_and_what_follows_it_is_gone():
    outputs, result = changed(outputs=["inner"])
    graph = result.to_proto().graph
    assert_close(outputs["inner"], np.tanh(FEEDS["x"]))
    assert ([node.op_type for node in graph.node], len(graph.initializer)) == (["Tanh"], 0)
    assert graph.output[0].type == graph.input[0].type
    assert "inputs 'mask', which must still be fed" in " ".join(result.report.notes)


@pytest.mark.parametrize(
    "index",
    [
        np.s_[:, -1:], np.s_[:, -1], np.s_[0], np.s_[..., 1:3], np.s_[:], np.s_[None, 1, ..., None],
        np.s_[::-1, -2::-2], np.s_[:, -9::-1], np.s_[:, 9:1:-1, -4], np.s_[:, 4:2], np.s_[0, 0, 0],
        np.s_[:, ::2, 3:0:-2],
    ],
    ids=str,
)  # fmt: skip
def test_a_slice_is_numpys(index):
    def written(entry):
        if isinstance(entry, slice):
            return f"{entry.start}:{entry.stop}:{entry.step}".replace("None", "")
        return "..." if entry is ... else str(entry)

    text = ", ".join(map(written, np.index_exp[index]))
    outputs, _ = changed(slice_output=[f"tokens[{text}]"])
    assert_close(outputs["tokens"], np.asarray(TOKENS[index]))
    assert_close(outputs["pooled"], POOLED)


def test_a_name_may_hold_any_characters():
    model, name = model_of(), "a [0], b:1"
    model.graph.output[1].name = model.graph.node[2].output[0] = name
    outputs, _ = changed(model, outputs=[name], slice_output=[f"{name}[1,]"])
    assert_close(outputs[name], POOLED[1])


def test_only_the_slice_is_computed():
    _, result = changed(outputs=["tokens"], slice_output=["tokens[:, -1:]"])
    assert result.to_proto().graph.node[0].op_type == "Slice"


def test_padding_is_zero_in_outputs_by_token_whatever_their_dimensions_are_called():
    outputs, result = changed(ignore_padding="mask")
    assert_close(outputs["tokens"], MASKED)
    assert_close(outputs["pooled"], POOLED)
    assert "The outputs 'tokens' are now 0 wherever 'mask' is 0." in result.report.notes


def test_as_many_features_as_tokens_are_not_tokens():
    feeds = {"x": weight(1, 4, 4), "mask": np.array([[1, 1, 0, 0]])}
    outputs, _ = changed(feeds=feeds, inputs=feeds, ignore_padding="mask", fix_shapes=True)
    assert outputs["pooled"].all()


@pytest.mark.parametrize(("opset", "asked"), [(7, 13), (10, None), (17, 11), (17, None)])
def test_all_three_together_change_the_reference_too(opset, asked):
    outputs, result = changed(
        model_of(opset=opset),
        outputs=["tokens"],
        ignore_padding="mask",
        slice_output=["tokens[1, ::2]"],
        opset=asked,
        no_verify=False,
    )
    assert_close(outputs["tokens"], MASKED[1, ::2])
    assert not result.report.rolled_back


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": []}, "at least 1"),
        ({"outputs": ["iner"]}, "are 'tokens', 'pooled'. Did you mean 'inner'"),
        ({"slice_output": ["tokens"]}, r"as NAME\[INDEX\]"),
        ({"slice_output": ["inner[0]"]}, "the outputs are 'tokens', 'pooled'"),
        ({"slice_output": ["tokens[1 + 1]"]}, "is none of an integer"),
        ({"slice_output": ["tokens[]"]}, "is none of an integer"),
        ({"slice_output": ["tokens[::0]"]}, "cannot be 0"),
        ({"slice_output": ["tokens[..., 0, ...]"]}, "only one ellipsis"),
        ({"slice_output": ["pooled[0, 0, 0]"]}, "of rank 2"),
        ({"slice_output": ["tokens[..., 4]"]}, "out of range"),
        ({"slice_output": ["tokens[0]", "tokens[1]"]}, "sliced already"),
        ({"outputs": ["x"], "slice_output": ["x[0]"]}, "is an input too"),
        ({"ignore_padding": "masks"}, "the inputs are 'x', 'mask'"),
        ({"ignore_padding": "x"}, r"\[batch, tokens\]"),
        ({"ignore_padding": "mask", "outputs": ["pooled"]}, "found no output"),
    ],
)
def test_a_mistake_is_explained(options, message):
    with pytest.raises(FoldryError, match=message):
        changed(**options)


def test_an_old_opset_is_named_as_the_obstacle():
    with pytest.raises(FoldryError, match="Add --opset 10"):
        changed(model_of(opset=8), ignore_padding="mask")
