"""Jobs with one more rule, which is wrong, broken or slow on purpose."""

from dataclasses import replace

import numpy as np
import pytest

import foldry
from foldry import rules, timing
from foldry.rewriting import expect
from foldry.rewriting.rule import RULES, Phase
from foldry_schemas.report import Speedup, Timing
from tests.engine.support import assert_same, parse, random_feeds

MODEL = """g (float[N,4] x) => (float[N,4] y) {
    a = Neg(x)
    b = Neg(a)
    c = Sin(b)
    d = Sin(c)
    e = Sin(d)
    y = Identity(e)
}"""


@pytest.fixture
def job_with(monkeypatch):
    def job(rewrite, no_benchmark=True):
        usual = rules.all_rules()
        changes = {"name": "fuse.extra", "on": {"Sin"}, "phase": Phase.FUSE, "rewrite": rewrite}
        listed = [*usual, replace(RULES["fold.identity"], **changes)]
        monkeypatch.setattr(rules, "all_rules", lambda: listed)
        model = parse(MODEL)
        result = foldry.optimize(model, no_benchmark=no_benchmark)
        assert_same(model, result.to_proto(), random_feeds(model, 0))
        assert result.report.check.verdict == "verified"
        assert "Neg" not in result.report.after.operators
        return result.report

    return job


@pytest.mark.parametrize(
    "wrong",
    [
        lambda g, x: g.op("Cos", x),
        lambda g, x: g.op("Cast", x, to=7),
        lambda g, x: g.op("Reshape", x, [7, 13]),
        lambda g, x: 1 / 0,
    ],
    ids=["other numbers", "invalid graph", "fails to run", "raises"],
)
def test_a_wrong_rewrite_is_left_out_and_named(job_with, wrong):
    def rewrite(node, g):
        expect(node.outputs[0].name == "d")
        return wrong(g, node.inputs[0])

    [refusal] = job_with(rewrite).rolled_back
    assert (refusal.rule, refusal.at) == ("fuse.extra", ["d"])


def test_a_rule_that_keeps_failing_is_left_out_everywhere(job_with):
    report = job_with(lambda node, g: g.op("Cos", node.inputs[0]))
    assert report.after.operators == {"Sin": 3}
    assert "left out everywhere" in report.rolled_back[-1].reason


def test_a_slower_result_is_not_returned(job_with, monkeypatch):
    def by_node_count(before, after, *_):
        ratio = len(before.graph) / len(after.graph)
        verdict = "slower" if ratio < 1 else "faster"
        speedup = Speedup(ratio=ratio, low=ratio, high=ratio, verdict=verdict)
        return Timing.model_construct(speedup=speedup)

    def wasteful(node, g):
        expect(node.outputs[0].name == "d")
        result = g.op("Cos", g.op("Sub", np.pi / 2, node.inputs[0]))
        for _ in range(4):
            result = g.op("Atan", g.op("Tan", result))
        return result

    monkeypatch.setattr(timing, "measure", by_node_count)
    report = job_with(wasteful, no_benchmark=False)
    assert report.after.operators == {"Sin": 3}
    assert report.timing.speedup.verdict == "faster"
    assert any("fuse.extra" in note for note in report.notes)
