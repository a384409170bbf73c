import numpy as np
import onnx_ir as ir
import pytest

from foldry import formats, rules, runtime
from foldry.foreign.origins import Untouched, steps
from foldry.foreign.translation import Translation
from foldry.rewriting.driver import Restrictions, rewrite
from foldry_schemas.options import Options

FLOAT = ir.DataType.FLOAT


def scaled_sine(t, x):
    with t.of("scaled sine", [x]) as results:
        results.append(t.op("Mul", t.op("Sin", x), np.float32(3)))
    return results[0]


def after_rewriting(t, x, *outputs, objection=None):
    for value in outputs:
        value.type, value.shape = x.type, x.shape
    model = t.model("main", [x], outputs).clone()
    return rewrite(model, rules.select(Options()), Options(), Restrictions(objection=objection))


def names(model):
    return [s.source if isinstance(s, Untouched) else s.op_type for s in steps(model.graph)]


def test_an_operator_is_untouched_when_only_what_it_reads_has_changed():
    t = Translation()
    x = t.value("x", FLOAT, [4])
    model, _ = after_rewriting(t, x, scaled_sine(t, t.op("Identity", x)))
    (step,) = steps(model.graph)
    assert (step.source, step.inputs) == ("scaled sine", [*model.graph.inputs])
    assert step.outputs == [*model.graph.outputs]


def test_an_operator_falls_apart_when_another_node_reads_its_insides():
    t = Translation()
    x = t.value("x", FLOAT, [4])
    model, _ = after_rewriting(t, x, scaled_sine(t, x), t.op("Cos", t.op("Sin", x)))
    assert names(model) == ["Sin", "Mul", "Cos"]


def test_an_operand_given_twice_is_reported_twice():
    t = Translation()
    x = t.value("x", FLOAT, [4])
    with t.of("sum", [x, None, x]) as results:
        results.append(t.op("Add", x, x))
    model, _ = after_rewriting(t, x, *results)
    (step,), (given,) = steps(model.graph), model.graph.inputs
    assert step.inputs == [given, None, given]


def test_a_translation_that_gives_up_leaves_nothing_behind():
    t = Translation()
    x = t.value("x", FLOAT, [4])
    with pytest.raises(KeyError), t.of("unknown", [x]):
        {}[t.op("Cos", x)]
    assert not x.uses()
    assert names(after_rewriting(t, x, scaled_sine(t, x))[0]) == ["scaled sine"]


def test_equal_opaque_operators_stay_apart():
    t = Translation()
    x, a, b = (t.value(name, FLOAT, [4]) for name in "xab")
    t.opaque("first", "draw", [x], [a])
    t.opaque("second", "draw", [x], [b])
    assert names(after_rewriting(t, x, t.op("Sub", a, b))[0]) == ["first", "second", "Sub"]


def test_a_sealed_operator_runs_and_stays_whole():
    t = Translation()
    x, y = (t.value(name, FLOAT, [4]) for name in "xy")
    t.sealed("double", [x], [y], lambda v: [t.op("Mul", t.op("Identity", v), np.float32(2))])
    model, _ = after_rewriting(t, x, y)
    assert names(model) == ["double"]
    session = runtime.open_session(formats.to_proto(model).SerializeToString(), optimized=False)
    assert session.run(None, {"x": np.ones(4, np.float32)})[0].tolist() == [2] * 4


def test_rules_make_nothing_that_the_format_objects_to():
    t = Translation()
    x = t.value("x", FLOAT, [4])
    y = t.op("Max", x, np.float32(0))
    model, log = after_rewriting(t, x, y, objection=lambda node: f"no {node.op_type} here")
    assert names(model) == ["Max"]
    assert "no Relu here" in log.near_misses.values()
