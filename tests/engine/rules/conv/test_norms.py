import pytest

from tests.engine.support import parse, rewritten, weight


def normalized(axis=-1, outputs="float[N,L,6] h", opset=13):
    text = f"""g (float[N,4,L] x) => (float[N,6,L] y{outputs and ", " + outputs}) {{
        c = Conv(x, w)
        t = Transpose<perm=[0,2,1]>(c)
        mean = ReduceMean<axes=[{axis}]>(t)
        h = Sub(t, mean)
        square = Mul(h, h)
        variance = ReduceMean<axes=[{axis}]>(square)
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        n = Div(h, deviation)
        scaled = Mul(n, scale)
        y = Transpose<perm=[0,2,1]>(scaled)
    }}"""
    return rewritten(
        parse(text, opset, w=weight(6, 4, 1), epsilon=1e-3, scale=weight(6)), variant="rows"
    )


@pytest.mark.parametrize("axis", [-1, 2])
def test_the_norm_works_on_a_matrix(axis):
    result = normalized(axis, outputs="")
    assert result.applied["conv.norm-on-rows"] == 1
    assert result.ops[:4] == ["Conv", "Transpose", "Reshape", "ReduceMean"]


def test_a_norm_over_time_would_mix_the_batch():
    assert not normalized(1, outputs="").applied["conv.norm-on-rows"]


def test_a_step_that_is_read_elsewhere_would_be_computed_twice():
    assert "needed elsewhere" in normalized().reasons("conv.norm-on-rows")


def test_an_opset_with_the_operator_needs_no_detour():
    assert normalized(outputs="", opset=17).ops[2] == "LayerNormalization"
