"""Random functions, whose few names are bound again and again around kept statements."""

import random

import pytest

from tests.engine.foreign.relax.scripts import assert_same_in_tvm, module, optimized, tensor

GIVEN = dict.fromkeys("xyz", tensor("n", 4, 4)) | {"g": tensor(4)}
FORMS = [
    "{a}", "{a} + {b}", "R.tanh({a}) * R.const(1.0)", "R.permute_dims({a}, [0, 2, 1])",
    "R.reshape(R.reshape({a}, (n * 4, 4)), (n, 4, 4))", "R.nn.softmax({a})", "R.nn.silu({a})",
    f"R.matmul({{a}}, R.const({[[0.5, 0, 0, 0.25]] * 4}))",
    "R.nn.layer_norm({a}, g, g, {axis}, 0.5)",
    "R.nn.batch_norm({a}, g, g, g, g, {axis}, 0.5, training={flag})[0]",
    "{a} + R.nn.batch_norm({b}, g, g, g, g, {axis})[{axis}]",
    "R.concat(R.split({a}, 2, {axis}), {axis})", "R.clip(R.nn.relu({a}), -1, 2)",
    "R.flip(R.flip({a}, {axis}), 1)", "{a} + R.zeros_like({b})", "{a} - R.mean({b}, 2, True)",
    'R.match_cast({a}, R.Tensor((n, 4, 4), "float32"))',
]  # fmt: skip


@pytest.mark.parametrize("seed", range(3))
def test_the_result_matches_in_tvm(tmp_path, seed):
    rng, lines = random.Random(seed), ["n = T.int64()"]
    for _ in range(14):
        target, a, b = rng.choices("xyz", k=3)
        form = rng.choice(FORMS).format(a=a, b=b, axis=rng.choice([1, 2]), flag=rng.random() < 0.5)
        lines.append(f"{target} = {form}")
    text = module(GIVEN, "\n".join([*lines, "return x, y, z"]))
    options = [{}, {"decompose": True}, {"decompose": True, "mode": "training"}][seed % 3]
    result = optimized(tmp_path, text, **options)
    assert not result.report.rolled_back
    expected = text.replace("training=False", "training=True") if "mode" in options else text
    assert_same_in_tvm(result.to_text(), expected, GIVEN)
