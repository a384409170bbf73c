import numpy as np
import pytest

import foldry
from tests.engine.support import assert_same, parse, rewritten, weight


def graph(body):
    inputs = "float[N,32,L] x, float[N,1,L] mask, float[N,32,1] voice"
    text = f"g ({inputs}) => (float[A,B,C] y) {{ {body} }}"
    return parse(text, w=weight(32, 32, 3) / 8, v=weight(32, 32, 4) / 8, b=weight(32), three=3.0)


def samples(lengths=(1, 2, 5, 17, 30, 31, 77)):
    return [
        {"x": weight(n, 32, length), "mask": weight(n, 1, length), "voice": weight(n, 32, 1)}
        for length in lengths
        for n in [1 + length % 2]
    ]


def vocoder(seed):
    rng = np.random.default_rng(seed)
    step, crop = rng.integers(1, 5), rng.integers(0, 3)
    before = rng.integers(0, 2 * step + 1)
    return graph(f"""
        first = Conv<pads=[2,0]>(x, w, b)
        a = Add(first, voice)
        up = ConvTranspose<strides=[2], pads=[{crop},{2 - crop}]>(a, v, b)
        c = LeakyRelu<alpha=0.1>(up)
        d = Conv<pads=[{before},{2 * step - before}], dilations=[{step}]>(c, w, b)
        e = Add(d, up)
        f = Div(e, three)
        y = LeakyRelu(f)
    """)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rows", [2, 4, 8])
def test_strips_join_up_at_every_length(rows, seed):
    result = rewritten(vocoder(seed), samples(), variant=f"{rows} rows")
    joins = [node for node in result.model.graph.node if node.op_type == "Concat"]
    assert len(joins[0].input) == len(joins[-1].input) == rows


@pytest.mark.parametrize(
    "step",
    [
        "Mul(h, mask)",  # The mask is not cut.
        "InstanceNormalization(h, b, b)",  # Its mean is over the whole sequence.
        "Conv<strides=[2], pads=[1,1]>(h, w)",  # A strip may start at an odd position.
        "Conv<pads=[2,2]>(h, w)",  # Each strip would grow.
    ],
)
def test_strips_end_where_positions_are_not_local(step):
    model = graph(f"h = Conv<pads=[1,1]>(x, w) i = {step} y = Conv<pads=[1,1]>(i, w)")
    assert rewritten(model, samples()[1:], variant="4 rows").applied["conv.as-2d"] == 1


def test_a_factor_before_the_cut_is_applied_once():
    body = """
        h = Conv<strides=[2], pads=[1,1]>(x, w)
        s = Div(h, three)
        c = Conv<pads=[1,1]>(s, w)
        r = LeakyRelu(s)
        y = Add(c, r)
    """
    assert rewritten(graph(body), samples(), variant="2 rows").applied["conv.as-2d"] == 1


def test_phases_can_be_taken_of_strips():
    model, decisions = vocoder(0), []
    for variant in ("2 rows", "phases", None):
        plan = {"decisions": decisions}
        result = foldry.optimize(model, plan=plan, no_verify=True, no_benchmark=True)
        rule = "conv.polyphase" if variant == "phases" else "conv.as-2d"
        asked = [d for d in result.report.plan.decisions if d.rule == rule]
        decisions = decisions + [d.model_copy(update={"variant": variant}) for d in asked]
    assert "ConvTranspose" not in result.report.after.operators
    for feeds in samples():
        assert_same(model, result.to_proto(), feeds)
