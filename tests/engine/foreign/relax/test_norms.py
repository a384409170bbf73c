import itertools

import pytest

from tests.engine.foreign.relax.scripts import (
    arrays,
    assert_close,
    assert_same_in_tvm,
    in_tvm,
    module,
    optimized,
    tensor,
)


def parameters(dims=(2, 3, 4), channels=3, dtype="float32"):
    return {"x": tensor(*dims, dtype=dtype)} | dict.fromkeys("gbmv", tensor(channels, dtype=dtype))


def norms(*settings):
    lines = [f"y{n} = R.nn.batch_norm(x, g, b, m, v, {each})" for n, each in enumerate(settings)]
    names = ", ".join(f"y{n}" for n in range(len(lines)))
    block = "".join(f"    {line}\n" for line in (*lines, f"R.output({names})"))
    return f"with R.dataflow():\n{block}return ({names},)"


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12), ("float16", 2e-2)]
)
def test_batch_norm_with_every_flag(tmp_path, dtype, tolerance):
    given = parameters(dtype=dtype)
    settings = [
        f"axis=1, epsilon=0.01, center={c}, scale={s}, momentum=0.3, training={t}"
        for c, s, t in itertools.product([False, True], repeat=3)
    ]
    text, inputs = module(given, norms(*settings)), arrays(given)
    result = optimized(tmp_path, text, decompose=True).to_text()
    assert "batch_norm" not in result
    # For float16, TVM's own build gives float32, although it declares float16.
    assert_close(in_tvm(result, inputs), [y.astype(dtype) for y in in_tvm(text, inputs)], tolerance)


@pytest.mark.parametrize("dims", [(3, 3, 3, 3), ("n", 3, 3), (3,)])
def test_batch_norm_along_any_axis(tmp_path, dims):
    given, rank = parameters(dims), len(dims)
    axes = [axis for axis in range(-rank, rank) if dims[axis] == 3]
    cases = [*itertools.product(axes, [False, True][:rank])]
    text = module(given, norms(*(f"axis={a}, training={t}" for a, t in cases)))
    # TVM itself cannot train with a negative axis.
    buildable = module(given, norms(*(f"axis={a % rank}, training={t}" for a, t in cases)))
    result = optimized(tmp_path, text, decompose=True).to_text()
    assert "batch_norm" not in result
    assert "permute_dims" not in result
    assert_same_in_tvm(result, buildable, given)


@pytest.mark.parametrize("mode", ["inference", "training"])
def test_a_mode_gives_what_tvms_own_decomposition_gives(tmp_path, mode):
    given = parameters()
    text = module(given, norms("axis=1", "1, training=False,", "1, 0.1, True, True, 0.2, True"))
    result = optimized(tmp_path, text, decompose=True, mode=mode, no_verify=False)
    inputs = arrays(given)
    expected = in_tvm(text, inputs, f"DecomposeOpsFor{mode.title()}")
    assert "batch_norm" not in result.to_text()
    assert "TVM" in result.report.check.judge
    assert_close(in_tvm(result.to_text(), inputs), expected)


def test_a_mode_alone_sets_the_flags(tmp_path):
    text = module(parameters(), norms("axis=1", "2 - 1, momentum=0.5, training=True"))
    expected = text.replace("axis=1", "axis=1, training=False").replace("True", "False")
    assert optimized(tmp_path, text, mode="inference").to_text() == expected
    assert optimized(tmp_path, text, mode="training").to_text() == text


def test_layer_norm_is_decomposed_only_for_training(tmp_path):
    given = {"x": tensor("n", 4, 5), "g": tensor(4), "w": tensor(4, 5), "b": tensor(4, 5)}
    text = module(
        given,
        """
        y = R.nn.layer_norm(x, g, g, axes=1, epsilon=0.1, center=False)
        return R.nn.layer_norm(y, w, b, axes=[-2, -1])
        """,
    )
    for mode in (None, "inference"):
        assert optimized(tmp_path, text, decompose=True, mode=mode).to_text() == text
    result = optimized(tmp_path, text, decompose=True, mode="training").to_text()
    assert "layer_norm" not in result
    assert_same_in_tvm(result, text, given)


def test_the_check_passes_when_statistics_are_shared(tmp_path):
    body = """
        y = R.nn.batch_norm(x, g, g, g, g, 1)
        z = R.nn.batch_norm(R.TupleGetItem(y, 0) + x, g, g, g, g, 1)
        return z[0], y[1] + z[2], R.exp(g)
    """
    text = module(parameters(), body)
    report = optimized(tmp_path, text, decompose=True, no_verify=False).report
    assert not report.rolled_back
    assert "nn.batch_norm" not in report.after.operators


def test_a_layout_with_channels_last_stays(tmp_path):
    given = parameters((1, 4, 4, 3)) | {"k": tensor(2, 2, 3, 3)}
    body = """
        y = R.nn.conv2d(x, k, data_layout="NHWC", kernel_layout="HWIO")
        return R.nn.batch_norm(y, g, b, m, v, -1, training=False)[0]
    """
    result = optimized(tmp_path, text := module(given, body), decompose=True)
    assert not result.report.after.operators.keys() & {"permute_dims", "nn.batch_norm"}
    assert_same_in_tvm(result.to_text(), text, given)


def test_constants_that_were_not_printed_keep_their_references(tmp_path):
    stored = [f'metadata["relax.expr.Constant"][{n}]' for n in range(5)]
    body = f"""
        y: {tensor(2, 3)} = R.matmul(x, {stored[0]})
        z = R.nn.batch_norm(y, {", ".join(stored[1:])}, axis=1, training=False)
        return z[0]
    """
    text = module({"x": tensor(2, 7)}, body)
    result = optimized(tmp_path, text, decompose=True, no_verify=False).to_text()
    assert "batch_norm" not in result
    assert all(text in result for text in stored)


def test_a_norm_of_an_unknown_type_is_a_near_miss(tmp_path):
    text = module(parameters(), "y = R.sort(x)\nreturn R.nn.batch_norm(y, g, b, m, v, 1)")
    (miss,) = optimized(tmp_path, text, decompose=True).report.near_misses
    assert (miss.rule, miss.reason) == (
        "decompose.batch-norm",
        "`y` has no annotation that Foldry follows",
    )
