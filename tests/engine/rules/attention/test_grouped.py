import pytest

from tests.engine.support import parse, rewritten


def grouped(bias="b, 1, 1, 5", axis=2):
    return parse(
        f"""
        g (float[b, 6, n, 4] q, float[b, 2, 5, 4] k, float[b, 2, 5, 4] v, float[{bias}] bias)
        => (float[b, 6, n, 4] y) {{
            ku = Unsqueeze(k, axis)  ke = Expand(ku, times)  kr = Reshape(ke, heads)
            vu = Unsqueeze(v, axis)  ve = Tile(vu, times)  vr = Reshape(ve, heads)
            kt = Transpose<perm=[0, 1, 3, 2]>(kr)  ks = Mul(kt, half)
            raw = MatMul(q, ks)  s = Add(raw, bias)  p = Softmax(s)  y = MatMul(p, vr)
        }}""",
        axis=[axis],
        times=[3 if at == axis else 1 for at in range(5)],
        heads=[0, 6, 5, 4],
        half=0.5,
    )


@pytest.mark.parametrize("bias", ["b, 1, 1, 5", "6, n, 5", "5"])
def test_keys_and_values_are_not_repeated(bias):
    assert not {"Expand", "Tile"} & rewritten(grouped(bias)).counts.keys()


def test_heads_that_take_turns_are_not_groups():
    assert not rewritten(grouped(axis=1)).applied["attention.share-heads"]
