from foldry import formats
from foldry.timing import measure
from foldry.timing.operators import operator_ms
from foldry_schemas.options import Options
from tests.engine.support import parse, weight


def test_the_report_describes_both_models_and_leaves_no_files(tmp_path):
    head = "g (float[n, 256] x) => (float[n, 256] y)"
    before = parse(head + "{ y = MatMul(x, w) }", w=weight(256, 256))
    after = parse(head + "{ y = Relu(x) }")
    models = (formats.read(model).model for model in (before, after))
    timing = measure(*models, {"x": weight(64, 256)}, Options(threads=1), tmp_path)
    assert (list(timing.before.operator_ms), list(timing.after.operator_ms)) == (
        ["MatMul"],
        ["Relu"],
    )
    assert (timing.input_shapes, timing.host.threads) == ({"x": [64, 256]}, 1)
    assert timing.before.median_ms <= timing.before.p90_ms
    assert timing.before.peak_memory_bytes > 0
    assert timing.speedup.low <= timing.speedup.ratio <= timing.speedup.high
    assert not list(tmp_path.iterdir())


def test_only_the_last_run_counts_and_a_loop_without_its_body():
    def kernel(op, start, duration):
        return {"cat": "Node", "name": op, "ts": start, "dur": duration, "args": {"op_name": op}}

    def run(start):
        return {"cat": "Session", "name": "model_run", "ts": start}

    events = [
        *(kernel("Relu", 1, 900), run(0)),
        *(kernel("Relu", 1000, 100), kernel("Add", 1200, 300), kernel("Add", 1500, 300)),
        *(kernel("Loop", 1100, 800), run(1000)),
    ]
    assert list(operator_ms(events).items()) == [("Add", 0.6), ("Loop", 0.2), ("Relu", 0.1)]
