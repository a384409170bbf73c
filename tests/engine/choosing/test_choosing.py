"""Choices between variants so unequal that no load on the machine can change the winner."""

import json

import numpy as np
import onnx
import pytest

import foldry
from foldry.graph.facts import operand
from foldry.rewriting import Phase, expect, producer, rule
from foldry.rewriting.rule import RULES
from foldry.rules import all_rules
from tests.engine.support import assert_same, parse, weight

LAYERS = """
layers (float[N,256] x) => (float[N,256] y) {
    a = MatMul(x, w1)  b = Softsign(a)  c = MatMul(b, w2)  d = Softsign(c)  y = Add(b, d)
}
"""
SAMPLE = {"x": weight(200, 256)}


@pytest.fixture
def model():
    """Products with an identity matrix, for which a rule offers a free and a wasteful variant."""

    @rule("fuse.identity-matrix", "Softsign", phase=Phase.CHOOSE)
    def identity_matrix(node, g):
        product = producer(operand(node, 0), "MatMul")
        source, matrix = product.inputs
        expect(source.producer() is None or source.producer().op_type != "MatMul")
        if g.choose("wasteful", "free") == "wasteful":
            for _ in range(6):
                source = g.op("MatMul", g.op("Neg", source), matrix)
        return g.op("Softsign", source)

    all_rules.cache_clear()
    yield parse(LAYERS, w1=np.eye(256), w2=np.eye(256))
    del RULES["fuse.identity-matrix"]
    all_rules.cache_clear()


def optimize(model, **options):
    return foldry.optimize(
        model, inputs=SAMPLE, passes=["fuse.identity-matrix"], threads=1, **options
    )


def operators(result):
    return [node.op_type for node in result.to_proto().graph.node]


def test_the_faster_variant_is_kept_and_reported(model):
    result = optimize(model)
    assert "MatMul" not in operators(result)
    assert_same(model, result.to_proto(), SAMPLE)
    [choice] = result.report.choices
    assert (choice.chosen, choice.count, choice.at) == ("free", 2, ["b", "d"])
    assert [trial.variant for trial in choice.trials] == ["wasteful", "free"]
    assert choice.saved_ms > 0
    assert "MatMul of [200, 256], [256, 256]" in choice.region


def test_a_plan_replays_to_the_same_bytes_without_timing(model, tmp_path):
    first = optimize(model)
    (tmp_path / "report.json").write_text(first.report.model_dump_json())
    for plan in (tmp_path / "report.json", json.loads(first.report.model_dump_json())):
        again = optimize(model, plan=plan, no_benchmark=True)
        assert again.to_proto().SerializeToString() == first.to_proto().SerializeToString()
        assert not again.report.choices


@pytest.mark.parametrize("options", [{"no_benchmark": True}, {"search_seconds": 0}])
def test_without_timing_nothing_is_chosen(model, options):
    assert operators(optimize(model, **options)).count("MatMul") == 2


def test_a_search_that_runs_out_of_time_says_so(model):
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(256, 8, dtype="f"), "w3"))
    model.graph.node.extend(map(onnx.parser.parse_node, ["e = MatMul(y, w3)", "z = Softsign(e)"]))
    model.graph.output.add(name="z").type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    report = optimize(model, search_seconds=1e-9).report
    assert len(report.choices) == 1
    assert "untimed: 1" in " ".join(report.notes)


def test_a_plan_for_another_model_is_noticed(model):
    plan = {"decisions": [{"rule": "fuse.identity-matrix", "at": "elsewhere", "variant": "free"}]}
    assert "another model" in " ".join(optimize(model, plan=plan, no_benchmark=True).report.notes)


@pytest.mark.parametrize("text", ["not JSON", '{"name": "something else"}', "[]"])
def test_a_file_that_is_no_report_is_refused(model, tmp_path, text):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(foldry.FoldryError, match="not a report"):
        optimize(model, plan=tmp_path / "r.json")
